import { readFile } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, moment } from "../core/format.js";
import { remember } from "../core/routes.js";
import { disclosure, empty, pageHead, stateBadge } from "../widgets/blocks.js";
import { action, filters, labelled, nameSelect, select } from "../widgets/controls.js";
import { download } from "../widgets/download.js";
import { paged } from "../widgets/paged.js";
import { table } from "../widgets/table.js";
import { jsonBlock, speltOut } from "../widgets/text.js";
import { SPANS } from "./activity.js";

const OUTCOMES = ["ok", "error", "denied", "limited", "pending", "cancelled"].map((outcome) => [outcome, outcome]);
const COLUMNS = [
  { title: "Time", cell: ({ time }) => h("time", { datetime: time, title: time }, moment(new Date(time))) },
  { title: "Agent", cell: ({ agent }) => agent },
  { title: "Method", kind: "muted", cell: ({ method }) => method },
  { title: "Name", kind: "wide", cell: subject },
  { title: "Outcome", cell: ({ outcome }) => stateBadge(outcome) },
  { title: "Took", kind: "number", cell: (row) => !row.method.startsWith("admin/") && duration(row.duration_ms) },
];

export function audit({ params, signal }) {
  const wanted = filters(applyFilters,
    labelled("Name", h("input", { type: "search", name: "name", value: params.name, placeholder: "A whole name, or shop_*" })),
    labelled("Agent", nameSelect("agents", "Every agent", params.agent, { name: "agent" })),
    labelled("Mount", nameSelect("mounts", "Every mount", params.mount, { name: "mount" })),
    labelled("Outcome", select([["", "Any outcome"], ...OUTCOMES], params.outcome, { name: "outcome" })),
    labelled("Period", select([["", "All time"], ...SPANS], params.since, { name: "since" })),
  );
  const rows = paged({ signal, request: () => ["audit", wanted.values()], draw });

  function applyFilters() {
    remember("audit", wanted.values());
    rows.restart();
  }

  function draw(items) {
    if (items.length) return table("Audit", COLUMNS, items, { key: ({ id }) => id, stacks: true });
    return Object.values(wanted.values()).some(Boolean)
      ? empty("audit", "No row matches", "Clear a filter, or put * around a part of a name.")
      : empty("audit", "Nothing has happened yet", "Every call and every admin change leaves a row here.");
  }

  async function exportRows() {
    download("audit.jsonl", await readFile("audit/export", wanted.values()));
    return "Exported every matching row to audit.jsonl.";
  }

  return [
    pageHead("Audit", "Every call and admin change, newest first.",
      action("Refresh", rows.restart),
      action("Export", exportRows),
    ),
    wanted.node,
    h("div.card.audit", {}, rows.node),
  ];
}

function subject({ name, detail, arguments: given }) {
  return h("div", {},
    h("code", {}, speltOut(name)),
    detail && h("p.muted", {}, speltOut(detail)),
    given && disclosure("Arguments", jsonBlock(given)),
  );
}
