// The overview's mounts: a line for each, which opens to show why it is as it is.

import { change } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { link } from "../core/routes.js";
import { badge, empty, stateBadge, when } from "../widgets/blocks.js";
import { action, forAdmins } from "../widgets/controls.js";
import { codeBlock, jsonBlock, speltOut } from "../widgets/text.js";

export function mountList(mounts, session) {
  if (!mounts.length) {
    return empty("catalogue", "Nothing is mounted",
      "Add a ", h("code", {}, "[mounts.NAME]"), " table to regleta.toml, then reload the config.",
    );
  }
  const failedFirst = mounts.toSorted((a, b) => (b.state === "failed") - (a.state === "failed"));
  return h("div", {}, failedFirst.map((mount) =>
    h("details.mount", { "data-key": mount.name }, summary(mount), details(mount, session)),
  ));
}

function summary({ name, kind, plugin, state, error, tools, resources, prompts, withheld, warnings, left_out: leftOut }) {
  const counts = Object.entries({ tool: tools, resource: resources, prompt: prompts })
    .filter(([, count]) => count)
    .map(([noun, count]) => plural(count, noun));
  return h("summary", {},
    h("span.mount-name", {}, h("strong", {}, name), h("small", {}, plugin ? `${plugin} plugin` : `${kind} server`)),
    h("span.mount-counts", { class: error ? "bad-text" : "muted" }, error ?? counts.join(" · ")),
    h("span.row", {},
      withheld > 0 && badge(`${withheld} withheld`, "warn"),
      leftOut.length > 0 && badge(`${leftOut.length} left out`, "warn"),
      warnings.length > 0 && badge(plural(warnings.length, "warning"), "warn"),
      stateBadge(state),
    ),
  );
}

function details({ name, state, error, last_error: last, stderr, config, withheld, warnings, left_out: leftOut }, session) {
  const part = (key, title, block) => h("div", { "data-key": key }, h("h3", {}, title), block);
  const problem = error ?? last?.message;
  return h("div.mount-details.stack", {},
    h("div.row", {},
      state !== "disabled" &&
        action("Restart", () => restart(name), { class: "small", "aria-label": `Restart ${name}`, ...forAdmins(session) }),
      h("a", { href: link("catalogue", { mount: name }) }, "Catalogue"),
      h("a", { href: link("audit", { mount: name }) }, "Audit"),
      withheld > 0 && h("a", { href: link("pins") }, "Withheld tools"),
    ),
    problem && part("error", error ? "Error" : ["Last error, ", when(last.time)], codeBlock(speltOut(problem))),
    leftOut.length > 0 && part("left-out", "Left out as invalid, until the server corrects them",
      codeBlock(speltOut(leftOut.map((it) => `${it.kind} ${it.name}: ${it.reason}`).join("\n"))),
    ),
    warnings.length > 0 && part("warnings", "Overrides to check", codeBlock(speltOut(warnings.join("\n")))),
    stderr.length > 0 && part("stderr", "Latest stderr", codeBlock(speltOut(stderr.join("\n")))),
    part("config", "Config, with secrets masked", jsonBlock(config)),
  );
}

async function restart(name) {
  const { state, error } = await change(`mounts/${encodeURIComponent(name)}/restart`);
  if (state === "failed") throw new Error(`${name} failed again. ${error}`);
  return `Restarted ${name}. It is ${state}.`;
}
