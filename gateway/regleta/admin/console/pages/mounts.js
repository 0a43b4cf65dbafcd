// The overview's mounts: a line for each, which opens to show why it is as it is.

import { change, read } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { link } from "../core/routes.js";
import { badge, empty, stateBadge, when } from "../widgets/blocks.js";
import { action, forAdmins } from "../widgets/controls.js";
import { codeBlock, jsonBlock, speltOut } from "../widgets/text.js";
import { dismissMended, toast } from "../widgets/toasts.js";

const isUnwell = ({ state }) => state === "failed" || state === "starting";

export async function loadMounts(signal) {
  const { items } = await read("mounts", { limit: 1000 }, signal);
  dismissMended(items.filter(isUnwell).map(({ name }) => name));
  return items;
}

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

function summary({ name, config, kind, plugin, state, idle, error, tools, resources, prompts, withheld, warnings, left_out: leftOut }) {
  const counts = Object.entries({ tool: tools, resource: resources, prompt: prompts })
    .filter(([, count]) => count)
    .map(([noun, count]) => plural(count, noun));
  return h("summary", {},
    h("span.mount-name", {}, h("strong", {}, name), h("small", {}, plugin ? `${plugin} plugin` : `${kind} server`)),
    h("span.mount-counts", { class: error ? "bad-text" : "muted" }, error ?? counts.join(" · ")),
    h("span.row", {},
      config.account && badge("each person's own account", "info"),
      config.forward_identity && badge("is told who calls", "info"),
      withheld > 0 && badge(`${withheld} withheld`, "warn"),
      leftOut.length > 0 && badge(`${leftOut.length} left out`, "warn"),
      warnings.length > 0 && badge(plural(warnings.length, "warning"), "warn"),
      idle && badge("idle", "info"),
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
    stderr.length > 0 && part("stderr", "Latest stderr",
      h("pre.scrolls.from-end", { tabindex: 0 }, h("span", {}, speltOut(stderr.join("\n")))),
    ),
    part("config", "Config, with secrets masked", jsonBlock(config)),
  );
}

async function restart(name) {
  const { state, error } = await change(`mounts/${encodeURIComponent(name)}/restart`);
  if (state === "failed") toast("bad", `${name} failed again. ${error}`, [name]);
  else if (state === "starting") toast("warn", `Restarted ${name}. It is still starting.`, [name]);
  else toast("good", `Restarted ${name}. It is ${state}.`);
}

export async function reload() {
  const { added, replaced, removed, need_a_restart: waiting } = await change("reload");
  const sentences = (lists) => Object.entries(lists)
    .filter(([, names]) => names.length)
    .map(([words, names]) => `${words} ${names.join(", ")}.`);
  const changes = sentences({ Added: added, Replaced: replaced, Removed: removed }).join(" ") || "No mount changed.";
  const unwell = (await loadMounts()).filter((mount) => isUnwell(mount) && [...added, ...replaced].includes(mount.name));
  // One that has failed may already be trying again.
  const failed = unwell.filter((mount) => mount.state === "failed" || mount.last_error).map(({ name }) => name);
  const starting = unwell.map(({ name }) => name).filter((name) => !failed.includes(name));
  const troubles = sentences({ "Failed:": failed, "Not ready yet:": starting, "Restart the gateway to apply": waiting });
  const tone = failed.length ? "bad" : troubles.length ? "warn" : "good";
  // A mount that mends does not spare the restart.
  const about = waiting.length ? [] : unwell.map(({ name }) => name);
  toast(tone, ["Reloaded the config.", changes, ...troubles].join(" "), about);
}
