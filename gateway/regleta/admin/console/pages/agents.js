import { read } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { link } from "../core/routes.js";
import { badge, card, definitionList, notice, pageHead } from "../widgets/blocks.js";
import { forAdmins } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { paged } from "../widgets/paged.js";
import { askForKey, keyTable } from "./keys.js";

const SEARCHING = { search: "By search", code: "By search, with scripts" };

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
      h("div.row", {}, admin && badge("admin", "info"), agent.read_only && badge("read-only"), keyInConfig && badge("key in config")),
    ),
    h("div.padded.stack", {}, warnings.map((warning) => notice("warn", "Check this rule.", warning)), definitionList([
      ["Groups", chips(agent.groups)],
      ...lists(agent, joined),
      ["Rate", rate ?? "No limit"],
      ["Finds tools", SEARCHING[discovery] ?? "In a list"],
      ...limits(agent),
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
      ["Finds tools", SEARCHING[discovery]],
      ...limits(group),
    ])),
    h("div.card-foot", {}, h("a", { href: link("catalogue", { group: name }) }, "Its catalogue")),
  );
}

/** A table's own entries, and under them those that each of its groups adds. */
function lists(table, groups) {
  const entries = (of, tone, source = (group) => `from ${group.name}`) => {
    const added = groups.filter((group) => of(group).length > 0);
    if (!added.length) return chips(of(table), tone);
    const from = (group) => h("div.row", {}, chips(of(group), tone), h("small.muted", {}, source(group)));
    return h("div.stack", {}, chips(of(table), tone), added.map(from));
  };
  const granting = (group) => `from ${group.name}${group.read_only ? ", read-only" : ""}`;
  return [
    ["May use", entries((it) => it.allow, "good", granting) || "Nothing"],
    ["Except", entries((it) => it.deny, "bad")],
    ["Arguments", entries(argumentRules)],
    ["With approval", entries((it) => it.approve, "warn")],
    ["Approves", entries((it) => it.approves)],
    ["Redacts", entries((it) => it.redact)],
    ["Scopes", entries((it) => it.scopes)],
  ];
}

function argumentRules(table) {
  return Object.entries(table.arguments).flatMap(([tools, rules]) =>
    Object.entries(rules).map(([argument, patterns]) => `${tools}: ${argument} is ${patterns.join(" or ") || "never allowed"}`),
  );
}

function limits({ approval_wait: wait, max_result: size }) {
  return [
    ["Waits for approval", wait !== null && `${wait} s`],
    ["Long results", size && `In parts past ${number(size)} bytes`],
  ];
}

function chips(patterns, tone) {
  return patterns.length > 0 && h("div.chips", {}, patterns.map((pattern) => h("code.chip", { class: tone }, pattern)));
}
