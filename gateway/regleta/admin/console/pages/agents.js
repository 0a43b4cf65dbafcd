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
    load: (attempt) => read("agents", {}, attempt),
    draw: ({ items }) => h("div.agents", {}, items.map((agent) => agentCard(agent, session))),
  });
  const keys = paged({ signal, seconds: 10, request: () => ["keys", {}], draw: (items) => keyTable(items, session) });
  const summary = ["What each may use. To add or change one, edit its ", h("code", {}, "[agents.NAME]"), " table and reload."];
  return [pageHead("Agents", summary), cards.node, card("Issued keys", null, keys.node)];
}

function agentCard(agent, session) {
  const { name, admin, key_in_config: keyInConfig, allow, deny, approve, scopes, rate, discovery, warnings } = agent;
  const issue = { onclick: () => askForKey(name), "aria-label": `Issue a key for ${name}`, ...forAdmins(session) };
  return h("section.card.agent", { "data-key": name, "aria-label": name },
    h("div.card-head", {},
      h("h2", {}, name),
      h("div.row", {}, admin && badge("admin", "info"), keyInConfig && badge("key in config")),
    ),
    h("div.padded.stack", {}, warnings.map((warning) => notice("warn", "Check this rule.", warning)), definitionList([
      ["May use", chips(allow, "good") || "Nothing"],
      ["Except", chips(deny, "bad")],
      ["With approval", chips(approve, "warn")],
      ["Scopes", chips(scopes)],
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

function chips(patterns, tone) {
  return patterns.length > 0 && h("div.chips", {}, patterns.map((pattern) => h("code.chip", { class: tone }, pattern)));
}
