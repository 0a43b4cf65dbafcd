import { change, read } from "../core/api.js";
import { h } from "../core/dom.js";
import { pretty } from "../core/json.js";
import { card, disclosure, empty, notice, pageHead, stateBadge, when } from "../widgets/blocks.js";
import { action, forAdmins } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { paged } from "../widgets/paged.js";
import { table } from "../widgets/table.js";
import { hasUnseen, speltOut } from "../widgets/text.js";

export const MOST_WAITING = 100;
const MOST_RECENT = 25;
const LONGEST_REASON = 500;
// A line of indented JSON that ends in a string: what comes before the string, and the string.
const STRING_LINE = /^( *(?:"(?:[^"\\]|\\.)*": )?)("(?:[^"\\]|\\.)*"),?$/s;

const NAME = { title: "Name", cell: ({ name }) => h("code", {}, speltOut(name)) };
const AGENT = { title: "Agent", cell: ({ agent }) => agent };
const REQUESTED = { title: "Requested", cell: (each) => when(each.requested_at) };
const DECIDED_BY = { title: "Decided by", cell: (each) => each.decided_by };

export function approvals({ session, signal }) {
  const waiting = (attempt) => read("approvals", { limit: MOST_WAITING }, attempt);
  const latest = (attempt) => read("approvals", { limit: MOST_RECENT, state: "all" }, attempt);
  // Apart from the recent ones, as an approval can be withdrawn however many have come since.
  const unused = paged({
    signal, seconds: 2, request: () => ["approvals", { state: "approved" }], draw: (items) => approved(items, session),
  });
  const scope = !session.admin && session.approves?.length > 0 && ` You decide those for ${session.approves.join(", ")}.`;
  return [
    pageHead("Approvals", ["Calls that wait for a person. An approval runs exactly these arguments, once.", scope]),
    live({ signal, seconds: 2, load: waiting, draw: (page) => queue(page, session) }).node,
    unused.node,
    live({ signal, seconds: 5, load: latest, draw: ({ items }) => recent(items) }).node,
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
  const { id, agent, name, method, tested_by: testedBy } = approval;
  const written = pretty(approval.arguments ?? {});
  return h("article.card", { "data-key": id, "aria-label": `${name}, for ${agent}` },
    h("div.card-head", {},
      h("h2", {}, agent, h("span.muted", {}, " asks for "), h("code", {}, speltOut(name))),
      h("small", {}, testedBy && `A test call by ${testedBy} · `, when(approval.requested_at)),
    ),
    h("div.padded.stack", {},
      hasUnseen(name + written) && notice("warn", "This request has invisible characters.", "They are spelt out and marked."),
      circumstances(approval),
      // It does not scroll: whoever reaches the buttons has passed every argument.
      argumentBlock(written),
    ),
    h("div.card-foot", {},
      h("small", {}, `${method} · ${id} · expires `, when(approval.expires_at), approval.own && " · it is your own, so someone else must approve it"),
      verdict(approval, session),
    ),
  );
}

function circumstances({ agent, waiting, key_revoked: keyRevoked, denied_before: denial }) {
  return [
    keyRevoked && notice("warn", "The key that asked for this has been revoked."),
    denial && notice("warn", "The same call was denied before,", `by ${denial.decided_by}, `, when(denial.decided_at),
      denial.reason ? [": ", speltOut(denial.reason)] : ".",
    ),
    waiting === false && notice("info", `${agent} has stopped waiting.`, "If you approve, the call runs only when it is sent again."),
  ];
}

function argumentBlock(written) {
  return h("pre", {}, written.split("\n").map(argumentLine));
}

/** Text of several lines stands on them, in a frame, so that none of it can pass for another argument. */
function argumentLine(line) {
  const [, lead, string] = line.match(STRING_LINE) ?? [];
  const text = string && JSON.parse(string);
  if (!text?.includes("\n")) return [speltOut(line), "\n"];
  return [speltOut(lead), h("span.lines", {}, speltOut(text.replaceAll("\r\n", "\n")))];
}

function verdict(approval, session) {
  const id = `reason-${approval.id}`;
  const deny = () => decide(approval, "deny", "Denied", { reason: document.getElementById(id).value.trim() || null });
  return h("div.row.verdict", {},
    h("input", {
      id, maxlength: LONGEST_REASON, autocomplete: "off", "aria-label": "Reason for a denial",
      placeholder: "Why deny?", ...forApprovers(session),
    }),
    action("Deny", deny, { "data-key": "deny", ...forApprovers(session) }),
    !approval.own && action("Approve", () => decide(approval, "approve", "Approved"), { class: "primary", ...forApprovers(session) }),
  );
}

function approved(items, session) {
  const withdraw = (each) =>
    action("Withdraw", () => decide(each, "deny", "Withdrew the approval of"), { class: "small", ...forApprovers(session) });
  // Two approvals of one tool for one agent differ in nothing else.
  const which = (each) => h("div", {},
    NAME.cell(each), " ", h("small", {}, each.id), disclosure("Arguments", argumentBlock(pretty(each.arguments ?? {}))),
  );
  return items.length > 0 && card("Approved, not used yet", null, table("Unused approvals", [
    { title: "Request", cell: which },
    AGENT, REQUESTED, DECIDED_BY,
    { title: "Expires", cell: (each) => when(each.expires_at) },
    { title: "Action", kind: "action", cell: withdraw },
  ], items, { key: ({ id }) => id, stacks: true }));
}

function recent(items) {
  const closed = items.filter(({ state }) => !["pending", "approved"].includes(state));
  return closed.length > 0 && card("Recent", null, table("Recent requests", [
    NAME, AGENT,
    { title: "State", cell: ({ state }) => stateBadge(state) },
    REQUESTED, DECIDED_BY,
    { title: "Reason", cell: ({ reason }) => reason && speltOut(reason) },
  ], closed, { key: ({ id }) => id, stacks: true }));
}

function forApprovers(session) {
  return session.approves?.length ? {} : forAdmins(session);
}

async function decide({ id, name, agent }, verb, done, body) {
  await change(`approvals/${encodeURIComponent(id)}/${verb}`, body);
  return `${done} ${name} for ${agent}.`;
}
