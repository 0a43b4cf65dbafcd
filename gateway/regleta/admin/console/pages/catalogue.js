import { read } from "../core/api.js";
import { h } from "../core/dom.js";
import { remember } from "../core/routes.js";
import { testCallPanel } from "../test-calls/panel.js";
import { empty, notice, pageHead } from "../widgets/blocks.js";
import { filters, labelled, nameSelect, segments } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { paged } from "../widgets/paged.js";
import { speltOut } from "../widgets/text.js";

const KINDS = [["tools", "Tools"], ["resources", "Resources"], ["prompts", "Prompts"]];
const LONGEST_SUMMARY = 200;

export function catalogue({ session, params, signal }) {
  const firstKind = KINDS.some(([kind]) => kind === params.kind) ? params.kind : "tools";
  const forGroups = [
    labelled("Or a person", h("input", { type: "search", name: "person", value: params.person, placeholder: "Name in their token" })),
    labelled("In group", nameSelect("groups", "No other", params.group, { name: "group" })),
  ];
  const showForGroups = (shown) => forGroups.forEach((control) => { control.style.display = shown ? "" : "none"; });
  showForGroups(params.person || params.group);
  read("groups", { limit: 1 }).then(({ items }) => items.length && showForGroups(true), () => {});
  const wanted = filters(applyFilters,
    segments("Kind", "kind", KINDS, firstKind),
    labelled("Search", h("input", { type: "search", name: "search", value: params.search, placeholder: "Name or description" })),
    labelled("Mount", nameSelect("mounts", "Every mount", params.mount, { name: "mount" })),
    labelled("View as", nameSelect("agents", "Everything", params.agent, { name: "agent" })),
    ...forGroups,
  );
  const panel = h("section.card", { "aria-label": "Details", tabindex: -1 }, invitation());
  let chosen = null;

  const list = paged({ signal, request, draw });

  const overrides = live({
    signal,
    load: (attempt) => read("mounts", { limit: 1000 }, attempt),
    draw: ({ items }) => items.flatMap((mount) => overrideNotes(mount, wanted.values())),
  });

  function request() {
    const { kind, person, ...query } = wanted.values();
    return [kind, { ...query, agent: person || query.agent }];
  }

  function applyFilters() {
    const values = wanted.values();
    // A search leaves a half-filled form alone, but a test call must never run as an agent that is no longer shown.
    if (chosen && (chosen.kind !== values.kind || chosen.viewer !== viewer(values))) {
      chosen = null;
      panel.replaceChildren(invitation());
    }
    remember("catalogue", values);
    list.restart();
    overrides.refresh();
  }

  function draw(items) {
    const { kind, agent } = wanted.values();
    if (!items.length) return nothingFound(wanted.values());
    return h("ul.entries.scrolls-with-page", {}, items.map((item) => entry(item, kind, agent)));
  }

  function entry(item, kind, agent) {
    const id = item.uri ?? item.uriTemplate ?? item.name;
    const onclick = ({ currentTarget }) => {
      const values = wanted.values();
      const definition = JSON.stringify(item);
      // Drawing it again would wipe its form and its result.
      if (chosen?.definition === definition) return panel.focus();
      chosen = { id, kind, definition, viewer: viewer(values) };
      const preview = Boolean(values.person || values.group);
      list.node.querySelector("[aria-current]")?.removeAttribute("aria-current");
      currentTarget.ariaCurrent = "true";
      panel.replaceChildren(testCallPanel({ kind, id, item, agent, preview, session, signal }));
      panel.focus();
    };
    return h("li", { "data-key": `${kind} ${id}` },
      h("button", { onclick, "aria-current": chosen?.id === id && "true" },
        h("code", {}, speltOut(id)),
        h("span.muted", {}, (item.description || item.title || "").slice(0, LONGEST_SUMMARY)),
        item.guard && h("small", {}, speltOut(item.guard.join(" · "))),
      ),
    );
  }

  return [
    pageHead("Catalogue", "Everything that the mounts offer, as each agent sees it."),
    wanted.node,
    h("div.catalogue", {},
      h("div.stack", {}, h("section.card", { "aria-label": "Matches" }, list.node), overrides.node),
      panel,
    ),
  ];
}

function viewer({ agent, person, group }) {
  return JSON.stringify([agent, person, group]);
}

function overrideNotes({ name, hidden, warnings }, { kind, mount, search }) {
  if (kind !== "tools" || (mount && mount !== name)) return [];
  const notes = warnings.map((warning) => notice("warn", "Check this override.", speltOut(warning)));
  const words = folded(search).split(/\s+/);
  const found = hidden.filter((tool) => words.every((word) => folded(`${name}_${tool}`).includes(word)));
  if (found.length) notes.push(h("p.muted", {}, `Hidden in ${name}: `, speltOut(found.join(", ")), ". Nobody can list or call a hidden tool."));
  return notes;
}

function folded(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

function invitation() {
  return empty("catalogue", "Choose something from the list", "You can read its definition and try it here.");
}

function nothingFound({ kind, search, mount, agent, person, group }) {
  if (search || mount) return empty("catalogue", `No ${kind} match`, "Try fewer words, or another mount.");
  const who = person || agent || group;
  if (who) return empty("agents", `${who} may use no ${kind}`, "Add a mount or a glob to its allow list.");
  return empty("catalogue", `No mount offers ${kind}`, "The overview shows whether one has failed.");
}
