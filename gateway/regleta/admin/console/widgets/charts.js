// Charts over time. A series is { name, colour, values }, with one value for each of `times`.
//
// The drawing is in the data's own units and is stretched to fit, so nothing is measured or redrawn on a
// resize. The labels are HTML beside it, as they would be stretched too.

import { h, svg } from "../core/dom.js";
import { clock, dayAndClock, sum } from "../core/format.js";

const BAR_WIDTH = 0.76;
const HALF_A_DAY_MS = 12 * 3600 * 1000;

export function barChart({ title, times, series, format }) {
  const top = roundTop(Math.max(...times.map((_, x) => sum(series.map(({ values }) => values[x])))));
  const stacked = times.map(() => 0);
  const marks = series.map(({ colour, values }) => {
    const bars = values.map((value, x) => bar(x, top - (stacked[x] += value), value));
    return svg("path.bars", { class: colour, d: bars.join("") });
  });
  return frame({ title, times, series, format }, top, marks);
}

export function lineChart({ title, times, series, format }) {
  const top = roundTop(Math.max(0, ...series.flatMap(({ values }) => values)));
  const marks = series.map(({ colour, values }) => {
    // A null breaks the line. "h0" makes a dot of a point that has no neighbours.
    const step = (value, x) =>
      value === null ? "" : `${values[x - 1] == null ? "M" : "L"}${x + 0.5} ${top - value}h0`;
    return svg("path.line", { class: colour, d: values.map(step).join("") });
  });
  return frame({ title, times, series, format }, top, marks);
}

export function sparkline(values) {
  const top = Math.max(1, ...values);
  const bars = values.map((value, x) => bar(x, top - value, value));
  return canvas("sparkline", values.length, top, svg("path.bars", { d: bars.join("") }));
}

function frame({ title, times, series, format }, top, marks) {
  const dates = times.map((time) => new Date(time));
  const label = dates.at(-1) - dates[0] > HALF_A_DAY_MS ? dayAndClock : clock;
  const column = (date, x) => {
    const lines = series.filter(({ values }) => values[x]).map(({ name, values }) => `${name}: ${format(values[x])}`);
    return svg("rect.column", { x, width: 1, height: top }, svg("title", {}, [label(date), ...lines].join("\n")));
  };
  const labels = (texts) => texts.map((text) => h("span", {}, text));
  return h("figure.chart", {},
    h("figcaption", {}, title),
    h("div.y-axis", { "aria-hidden": "true" }, labels([format(top), format(top / 2), "0"])),
    canvas("plot", times.length, top, marks, dates.map(column)),
    h("div.x-axis", { "aria-hidden": "true" }, labels([label(dates[0]), label(dates[dates.length >> 1]), "now"])),
  );
}

function canvas(kind, width, height, ...content) {
  const stretched = { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" };
  return svg("svg", { class: kind, "aria-hidden": "true", ...stretched }, content);
}

function bar(x, y, height) {
  return height ? `M${x + (1 - BAR_WIDTH) / 2} ${y}h${BAR_WIDTH}v${height}h${-BAR_WIDTH}z` : "";
}

/** A round number that is at least `highest`, and whose half is whole. */
function roundTop(highest) {
  const half = Math.max(1, highest / 2);
  const magnitude = 10 ** Math.floor(Math.log10(half));
  const halves = [1, 1.5, 2, 3, 4, 5, 7.5, 10].map((factor) => factor * magnitude);
  return 2 * halves.find((round) => round >= half && Number.isInteger(round));
}
