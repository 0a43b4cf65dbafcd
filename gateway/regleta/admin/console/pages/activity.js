// The overview's traffic: totals, who is calling, and the charts.

import { read } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, number, percent, shortNumber, sum } from "../core/format.js";
import { patch } from "../core/patch.js";
import { link } from "../core/routes.js";
import { card, empty, notice } from "../widgets/blocks.js";
import { barChart, lineChart, sparkline } from "../widgets/charts.js";
import { filters, segments } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { table } from "../widgets/table.js";

export const SPANS = [
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
];
const GROUPINGS = [["mount", "By mount"], ["agent", "By agent"]];
const UNNAMED = ["(other)", "(none)"];

export function activity({ signal, params, span, onChange }) {
  const grouping = filters(onChange, segments("Group", "by", GROUPINGS, params.by === "agent" ? "agent" : "mount"));
  const totals = h("div.stack", {}, tiles());
  const callers = h("div");

  async function load(attempt) {
    const [since, { by }] = [span(), grouping.values()];
    const groupedBy = (group) => read("activity", { span: since, by: group }, attempt);
    const [agents, charted, { audit: isCounting }] = await Promise.all([
      groupedBy("agent"),
      by === "mount" && groupedBy("mount"),
      read("session", {}, attempt),
    ]);
    return { since, by, agents, charted: charted || agents, isCounting };
  }

  function draw({ since, by, agents, charted, isCounting }, isStale) {
    const isBlank = !isCounting && !agents.series.length;
    const uncounted = () => empty("overview", "Counting is off");
    patch(totals,
      !isCounting && auditIsOff(),
      isStale && h("p.muted", {}, "These figures are from the gateway's last answer."),
      tiles(!isBlank && agents.total),
    );
    patch(callers, isBlank ? uncounted() : callerTable(agents.series, since));
    return isBlank ? uncounted() : charts(charted, by, since);
  }

  function clear() {
    patch(totals, tiles());
    patch(callers);
  }

  const view = live({ signal, seconds: 10, load, draw, clear });
  return {
    totals,
    callers: card("Who is calling", null, callers),
    charts: card("Activity", grouping.node, view.node),
    values: grouping.values,
    restart: view.restart,
  };
}

function tiles(total) {
  const tile = (title, value, note, tone) =>
    h("div.card", {}, h("dt", {}, title), h("dd", { class: tone }, value, h("small", {}, note)));
  if (!total) return h("dl.tiles", {}, ["Calls", "Errors", "Refused", "Median latency"].map((title) => tile(title, "–")));
  const [calls, errors, refused] = [total.calls, total.errors, total.refused].map(sum);
  return h("dl.tiles", {},
    tile("Calls", number(calls)),
    tile("Errors", number(errors), errors > 0 && `${percent(errors / calls)} of calls`, errors > 0 && "bad-text"),
    tile("Refused", number(refused), refused > 0 && "by policy or rate"),
    tile("Median latency", percentile(total, "median_ms"),
      total.latency.finished > 0 && `95th percentile ${percentile(total, "p95_ms")}`,
    ),
  );
}

function callerTable(series, since) {
  if (!series.length) {
    return empty("agents", "Nobody has called in this period",
      "Point an agent at ", h("code", {}, `${location.origin}/mcp`), ".",
    );
  }
  return table("Calls by agent", [
    { title: "Agent", cell: ({ name }) => auditLink("agent", name, since) },
    { title: "Trend", kind: "trend", cell: ({ calls }) => sparkline(calls) },
    countColumn("Calls", "calls"),
    countColumn("Errors", "errors"),
  ], series, { key: ({ name }) => name });
}

function charts({ times, series }, by, since) {
  if (!series.length) {
    return empty("overview", "No calls to chart", "Choose a longer period, or try a tool in the catalogue.");
  }
  // Colours go by name, so that two series do not swap them when one overtakes the other.
  const names = series.map(({ name }) => name).filter((name) => name !== "(other)").sort();
  const colour = (name) => `series-${names.indexOf(name) + 1}`;
  const measure = (field) => series.map((each) => ({ name: each.name, colour: colour(each.name), values: each[field] }));
  const swatch = (name) => h("span.swatch", { class: colour(name) });
  return [
    h("div.charts", {},
      barChart({ title: "Calls", times, series: measure("calls"), format: shortNumber }),
      barChart({ title: "Errors", times, series: measure("errors"), format: shortNumber }),
      lineChart({ title: "Latency, 95th percentile", times, series: measure("p95_ms"), format: duration }),
    ),
    table("The charts' totals", [
      { title: by === "mount" ? "Mount" : "Agent", cell: ({ name }) => [swatch(name), auditLink(by, name, since)] },
      countColumn("Calls", "calls"),
      countColumn("Errors", "errors"),
      countColumn("Refused", "refused"),
      { title: "Median", kind: "number", cell: (each) => percentile(each, "median_ms") },
      { title: "95th percentile", kind: "number", cell: (each) => percentile(each, "p95_ms") },
    ], series, { key: ({ name }) => name }),
  ];
}

function countColumn(title, field) {
  return { title, kind: "number", cell: (series) => number(sum(series[field])) };
}

function auditLink(filter, name, since) {
  return UNNAMED.includes(name) ? name : h("a", { href: link("audit", { [filter]: name, since }) }, name);
}

function percentile({ latency }, field) {
  return `${latency.exact ? "" : "≈ "}${duration(latency[field])}`;
}

export function auditIsOff() {
  return notice("warn", "Calls are not being recorded or counted.",
    "The config has ", h("code", {}, "audit = false"), ". Any calls shown are from when it was on.",
  );
}
