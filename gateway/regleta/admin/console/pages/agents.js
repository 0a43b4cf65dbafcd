import { read } from "../core/api.js";
import { h } from "../core/dom.js";
import { link } from "../core/routes.js";
import { badge, card, definitionList, notice, pageHead } from "../widgets/blocks.js";
import { forAdmins } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { paged } from "../widgets/paged.js";
import { askForKey, keyTable } from "./keys.js";

export function agents({ session, signal }) {
  const cards = live({
    signal,
    seconds: 10,
    load: (attempt) => Promise.all([read("agents", {}, attempt), read("groups", { limit: 1000 }, attempt)]),
    draw: ([{ items }, { items: groups }]) =>
      h("div.agents", {}, items.map((agent) => agentCard(agent, groups, session)), groups.map(groupCard)),
  });
  const keys = paged({ signal, seconds: 10, request: () => ["keys", {}], draw: (items) => keyTable(items, session) });
  const summary = ["What each may use. To add or change one, edit its ", h("code", {}, "[agents.NAME]"), " table and reload."];
  return [pageHead("Agents", summary), cards.node, card("Issued keys", null, keys.node)];
}

function agentCard(agent, groups, session) {
  const { name, admin, key_in_config: keyInConfig, rate, discovery, warnings } = agent;
  const joined = groups.filter((group) => agent.groups.includes(group.name));
  const issue = { onclick: () => askForKey(name), "aria-label": `Issue a key for ${name}`, ...forAdmins(session) };
  return h("section.card.agent", { "data-key": name, "aria-label": name },
    h("div.card-head", {},
      h("h2", {}, name),
      h("div.row", {}, admin && badge("admin", "info"), keyInConfig && badge("key in config")),
    ),
    h("div.padded.stack", {}, warnings.map((warning) => notice("warn", "Check this rule.", warning)), definitionList([
      ["Groups", chips(agent.groups)],
      ...lists(agent, joined),
      ["Rate", rate ?? "No limit"],
      ["Finds tools", discovery === "search" ? "By search" : "In a list"],
    ])),
    h("div.card-foot", {},
      h("a", { href: link("catalogue", { agent: name }) }, "Its catalogue"),
      h("a", { href: link("audit", { agent: name }) }, "Its calls"),
      name !== "anonymous" && h("button.small", issue, "Issue a key"),
    ),
  );
}

function groupCard(group) {
  const { name, admin, members, read_only: readOnly, rate, discovery, warnings } = group;
  return h("section.card.group", { "data-key": `group ${name}`, "aria-label": `Group ${name}` },
    h("div.card-head", {},
      h("h2", {}, name),
      h("div.row", {}, badge("group"), admin && badge("admin", "info"), readOnly && badge("read-only")),
    ),
    h("div.padded.stack", {}, warnings.map((warning) => notice("warn", "Check this rule.", warning)), definitionList([
      ["Members", chips(members) || "Those whose token or table names it"],
      ...lists(group, []),
      ["Rate", rate && `${rate} for each person`],
      ["Finds tools", discovery === "search" && "By search"],
    ])),
    h("div.card-foot", {}, h("a", { href: link("catalogue", { group: name }) }, "Its catalogue")),
  );
}

/** A table's own entries, and under them those that each of its groups adds. */
function lists(table, groups) {
  const entries = (key, tone) => {
    const added = groups.filter((group) => group[key].length > 0);
    if (!added.length) return chips(table[key], tone);
    const from = (group) => h("div.row", {}, chips(group[key], tone), h("small.muted", {}, `from ${group.name}`));
    return h("div.stack", {}, chips(table[key], tone), added.map(from));
  };
  return [
    ["May use", entries("allow", "good") || "Nothing"],
    ["Except", entries("deny", "bad")],
    ["With approval", entries("approve", "warn")],
    ["Scopes", entries("scopes")],
  ];
}

function chips(patterns, tone) {
  return patterns.length > 0 && h("div.chips", {}, patterns.map((pattern) => h("code.chip", { class: tone }, pattern)));
}
