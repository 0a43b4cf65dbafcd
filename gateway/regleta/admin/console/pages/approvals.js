import { change, read } from "../core/api.js";
import { h } from "../core/dom.js";
import { pretty } from "../core/json.js";
import { card, empty, notice, pageHead, stateBadge, when } from "../widgets/blocks.js";
import { action, forAdmins } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { table } from "../widgets/table.js";
import { hasUnseen, speltOut } from "../widgets/text.js";

export const MOST_WAITING = 100;
const MOST_RECENT = 25;

export function approvals({ session, signal }) {
  const load = (attempt) => Promise.all([
    read("approvals", { limit: MOST_WAITING }, attempt),
    read("approvals", { limit: MOST_RECENT, state: "all" }, attempt),
  ]);
  const draw = ([waiting, recent]) => [
    queue(waiting, session),
    decided(recent.items.filter(({ state }) => state !== "pending"), session),
  ];
  return [
    pageHead("Approvals", "Calls that wait for a person. An approval runs exactly these arguments, once."),
    live({ signal, seconds: 2, load, draw }).node,
  ];
}

function queue({ items, next }, session) {
  if (!items.length) {
    return h("div.card", {}, empty("approvals", "Nothing is waiting",
      "A call that matches its agent's ", h("code", {}, "approve"), " list appears here by itself.",
    ));
  }
  return [
    next && notice("info", `These are the newest ${MOST_WAITING}.`, "Older ones appear as you decide."),
    // Oldest first, so that an arrival never pushes another request under the pointer.
    items.toReversed().map((each) => request(each, session)),
  ];
}

function request(approval, session) {
  const { id, agent, name, method } = approval;
  const written = pretty(approval.arguments ?? {});
  const isOwn = agent === session.agent;
  return h("article.card", { "data-key": id, "aria-label": `${name}, for ${agent}` },
    h("div.card-head", {},
      h("h2", {}, agent, h("span.muted", {}, " asks for "), h("code", {}, speltOut(name))),
      h("small", {}, when(approval.requested_at)),
    ),
    h("div.padded.stack", {},
      hasUnseen(name + written) && notice("warn", "This request has invisible characters.", "They are spelt out and marked."),
      // It does not scroll: whoever reaches the buttons has passed every argument.
      h("pre", {}, speltOut(written)),
    ),
    h("div.card-foot", {},
      h("small", {}, `${method} · ${id} · expires `, when(approval.expires_at), isOwn && " · another admin must approve it"),
      action("Deny", () => decide(approval, "deny"), forAdmins(session)),
      action("Approve", () => decide(approval, "approve"), { class: "primary", disabled: isOwn, ...forAdmins(session) }),
    ),
  );
}

function decided(items, session) {
  const withdraw = (each) => action("Withdraw", () => decide(each, "deny"), { class: "small", ...forAdmins(session) });
  return items.length > 0 && card("Recent", null, table("Recent requests", [
    { title: "Name", cell: ({ name }) => h("code", {}, speltOut(name)) },
    { title: "Agent", cell: ({ agent }) => agent },
    { title: "State", cell: ({ state }) => stateBadge(state) },
    { title: "Requested", cell: (each) => when(each.requested_at) },
    { title: "Decided by", cell: (each) => each.decided_by },
    { title: "Action", kind: "action", cell: (each) => each.state === "approved" && withdraw(each) },
  ], items, { key: ({ id }) => id, stacks: true }));
}

async function decide({ id, name, agent }, verdict) {
  await change(`approvals/${encodeURIComponent(id)}/${verdict}`);
  return `${verdict === "approve" ? "Approved" : "Denied"} ${name} for ${agent}.`;
}
