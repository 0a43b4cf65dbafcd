import { read, readFile } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, moment } from "../core/format.js";
import { poll } from "../core/polling.js";
import { remember } from "../core/routes.js";
import { disclosure, empty, notice, pageHead, stateBadge } from "../widgets/blocks.js";
import { action, filters, labelled, nameSelect, select } from "../widgets/controls.js";
import { download } from "../widgets/download.js";
import { paged } from "../widgets/paged.js";
import { table } from "../widgets/table.js";
import { jsonBlock, speltOut } from "../widgets/text.js";
import { auditIsOff, SPANS } from "./activity.js";

const OUTCOMES = ["ok", "error", "denied", "limited", "pending", "cancelled"];
const MOST_AGENTS = 20_000;
const COLUMNS = [
  { title: "Time", cell: ({ time }) => h("time", { datetime: time, title: time }, moment(new Date(time))) },
  { title: "Agent", cell: ({ agent }) => speltOut(agent) },
  { title: "From", cell: origin },
  { title: "Method", kind: "muted", cell: ({ method }) => method },
  { title: "Name", kind: "wide", cell: subject },
  { title: "Outcome", cell: ({ outcome }) => stateBadge(outcome) },
  { title: "Took", kind: "number", cell: (row) => !row.method.startsWith("admin/") && duration(row.duration_ms) },
];

export function audit({ params, signal }) {
  const search = (label, name, placeholder) =>
    labelled(label, h("input", { type: "search", name, value: params[name], placeholder }));
  const agents = select(including([["", "Every agent"]], params.agent), params.agent, { name: "agent" });
  const form = filters(applyFilters,
    search("Name", "name", "A whole name, or shop_*"),
    labelled("Agent", agents),
    labelled("Mount", nameSelect("mounts", "Every mount", params.mount, { name: "mount" })),
    labelled("Period", select(including([["", "All time"], ...SPANS], params.since, periodName), params.since, { name: "since" })),
    search("Credential", "credential", "key:*"),
    search("Address", "address", "10.1.*"),
    search("Client", "client", "*code*"),
    search("Reason", "reason", "*deny*"),
    outcomeChoice(params.outcome?.split(",").filter(Boolean) ?? []),
  );
  const wanted = () => ({ ...form.values(), outcome: new FormData(form.node).getAll("outcome").join(",") });
  const unknown = Object.keys(params).filter((name) => !Object.hasOwn(wanted(), name));
  const ignored = h("div", { hidden: !unknown.length },
    unknown.length > 0 && notice("warn", `The audit has no filter “${unknown.join("”, “")}”.`, "That part of the link is not applied."),
  );
  const rows = paged({ signal, request: () => ["audit", wanted()], draw });
  const recording = h("div", { hidden: true }, auditIsOff());
  // For these two, a failure needs no word: the rows fail for the same reason, and say why.
  const loadSession = (attempt) => read("session", {}, attempt);
  poll({ signal, seconds: 10, load: loadSession, loaded: (session) => (recording.hidden = session.audit), failed() {} });
  addAuditedAgents(agents, signal).catch(() => {});

  function applyFilters() {
    remember("audit", wanted());
    ignored.hidden = true;
    rows.restart();
  }

  function draw(items) {
    if (items.length) return table("Audit", COLUMNS, items, { key: ({ id }) => id, stacks: true });
    return Object.values(wanted()).some(Boolean)
      ? empty("audit", "No row matches", "Clear a filter, or put * around a part of a name.")
      : empty("audit", "There are no rows", "Calls and admin changes are listed here.");
  }

  async function exportRows() {
    download("audit.jsonl", await readFile("audit/export", wanted()));
    return "Exported every matching row to audit.jsonl.";
  }

  return [
    pageHead("Audit", "Every call and admin change, newest first.",
      action("Refresh", rows.restart),
      action("Export", exportRows),
    ),
    recording,
    ignored,
    form.node,
    h("div.card.audit", {}, rows.node),
  ];
}

/** A link may ask for what is not among the options, and the control must not pass for something else. */
function including(options, chosen, label = String) {
  return !chosen || options.some(([value]) => value === chosen) ? options : [...options, [chosen, label(chosen)]];
}

function periodName(since) {
  return /^\d+[smhdw]$/.test(since) ? `Last ${since}` : `Since ${since}`;
}

function outcomeChoice(chosen) {
  const box = (value) =>
    h("label", {}, h("input", { type: "checkbox", name: "outcome", value, checked: chosen.includes(value) }), value);
  return h("div.outcomes", { role: "group", "aria-label": "Outcomes" },
    h("span.muted", {}, "Only"),
    [...new Set([...OUTCOMES, ...chosen])].map(box),
  );
}

/** Whoever has rows, which takes in removed agents and people with no table. */
async function addAuditedAgents(control, signal) {
  const linked = control.value;
  let cursor;
  do {
    const { items, next } = await read("audit/agents", { limit: 1000, cursor }, signal);
    control.append(...items.filter((name) => name && name !== linked).map((name) => h("option", { value: name }, name)));
    cursor = next;
  } while (cursor && control.length < MOST_AGENTS);
}

function origin({ credential, address, client }) {
  const parts = Object.entries({ Credential: credential, Address: address, Client: client }).filter(([, text]) => text);
  const line = ([title, text]) => h("span", { title: `${title}: ${text}`, class: title.toLowerCase() }, speltOut(text));
  return parts.length > 0 && h("div.origin", {}, parts.map(line));
}

function subject({ name, detail, reason, arguments: given }) {
  return h("div", {},
    h("code", {}, speltOut(name)),
    reason && h("p", {}, speltOut(reason)),
    detail && detail !== reason && h("p.muted", {}, speltOut(detail)),
    given && disclosure("Arguments", jsonBlock(given)),
  );
}
