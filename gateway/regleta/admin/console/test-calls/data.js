// A result's data: flat records as a table, and anything nested as an outline.
//
// A browser takes seconds to lay out megabytes, so drawing spends a budget, and what is left waits for a click.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { asText, isNumber, isObject } from "../core/json.js";
import { lazyDisclosure } from "../widgets/blocks.js";
import { table } from "../widgets/table.js";
import { codeBlock } from "../widgets/text.js";

export const LONGEST_TEXT = 100_000;
const LONGEST_CELL = 500;
const MOST_ITEMS = 200;
const MOST_COLUMNS = 60;
const LONGEST_INLINE_LIST = 20;
const OPEN_LEVELS = 8;
// The budget counts characters, and an element costs about as much as this many.
const ELEMENT_COST = 30;
const REDACTED = /(\[redacted: [a-z]+\])/;

export function newBudget() {
  return { left: LONGEST_TEXT };
}

export function dataView(data, budget, depth = 0) {
  budget.left -= ELEMENT_COST;
  if (isFlat(data)) return h("div", {}, cell(data, budget));
  if (isObject(data)) return ofObject(data, budget, depth);
  const names = data.every(isFlatRecord) ? [...new Set(data.flatMap(Object.keys))] : [];
  if (names.length > 0 && names.length <= MOST_COLUMNS) {
    return grid(names, data, (record, name) => (Object.hasOwn(record, name) ? record[name] : ""), budget);
  }
  const item = (value, left) =>
    h("li", {}, Array.isArray(value) && !isFlat(value) ? branch("list", value, left, depth + 1) : dataView(value, left, depth));
  return inBatches(data, budget, item, (items) => h("ul.outline", {}, items));
}

/** `wrap`s as many of `items` as the budget lets it `draw`, with a button for the next ones. */
export function inBatches(items, budget, draw, wrap = (drawn) => drawn, start = 0) {
  const drawn = [];
  let next = start;
  while (next < items.length && drawn.length < MOST_ITEMS && (budget.left > 0 || next === start)) {
    drawn.push(draw(items[next++], budget));
  }
  const more = () => inBatches(items, newBudget(), draw, wrap, next);
  return [wrap(drawn), next < items.length && expander(`Show more (${number(items.length - next)} left)`, more)];
}

export function textBlock(text, budget) {
  budget.left -= ELEMENT_COST + Math.min(text.length, LONGEST_TEXT);
  const note = `These are the first ${number(LONGEST_TEXT)} characters. The download has them all.`;
  return [codeBlock(marked(text.slice(0, LONGEST_TEXT))), text.length > LONGEST_TEXT && h("small", {}, note)];
}

function isScalar(value) {
  return !Array.isArray(value) && !isObject(value);
}

/** Whether it fits in a cell. */
function isFlat(value) {
  if (Array.isArray(value)) return value.length <= LONGEST_INLINE_LIST && value.every(isScalar);
  return !isObject(value) || Object.keys(value).length === 0;
}

function isFlatRecord(value) {
  return isObject(value) && Object.values(value).every(isFlat);
}

function isGrid({ columns, rows }) {
  return Array.isArray(columns) && columns.length > 0 && columns.every(isScalar)
    && Array.isArray(rows) && rows.every((row) => Array.isArray(row) && row.length === columns.length);
}

function ofObject(data, budget, depth) {
  const hasGrid = isGrid(data);
  const names = Object.keys(data).filter((name) => !hasGrid || (name !== "columns" && name !== "rows"));
  const { flat = [], nested = [] } = Object.groupBy(names, (name) => (isFlat(data[name]) ? "flat" : "nested"));
  const pair = (name, left) => h("div", {}, h("dt", {}, cell(name, left)), h("dd", {}, cell(data[name], left)));
  return [
    hasGrid && grid(data.columns, data.rows, (row, _, index) => row[index], budget),
    flat.length > 0 && inBatches(flat, budget, pair, (pairs) => h("dl.pairs", {}, pairs)),
    inBatches(nested, budget, (name, left) => branch(name, data[name], left, depth + 1)),
  ];
}

function branch(name, value, budget, depth) {
  const title = [cell(name, budget), Array.isArray(value) && ` (${number(value.length)})`];
  const open = budget.left > 0 && depth % OPEN_LEVELS !== 0;
  // Indenting without end would leave no room for the text.
  const kind = depth < OPEN_LEVELS ? "div.branch.indented" : "div.branch";
  return lazyDisclosure(title, () => h(kind, {}, dataView(value, open ? budget : newBudget(), depth)), open);
}

function grid(names, rows, valueAt, budget) {
  const shown = names.slice(0, MOST_COLUMNS);
  const firstRows = rows.slice(0, MOST_ITEMS);
  const areNumbers = shown.map((name, index) =>
    firstRows.map((row) => valueAt(row, name, index)).every((value) => value === null || isNumber(value)));
  const content = (value, left) => (isFlat(value) ? cell(value, left) : branch("nested", value, left, OPEN_LEVELS));
  const cells = (row, left) => shown.map((name, index) => content(valueAt(row, name, index), left));
  const columns = () => shown.map((name, index) => ({
    title: cell(name, budget),
    kind: areNumbers[index] && "number",
    cell: (drawn) => drawn[index],
  }));
  const note = `These are the first ${shown.length} of ${number(names.length)} columns. The download has them all.`;
  return [
    inBatches(rows, budget, cells, (drawn) => table("The result's rows", columns(), drawn)),
    shown.length < names.length && h("small", {}, note),
  ];
}

function cell(value, budget) {
  budget.left -= ELEMENT_COST;
  if (value === null) return h("span.muted", {}, "null");
  const text = asText(value);
  budget.left -= Math.min(text.length, LONGEST_CELL);
  if (text.length <= LONGEST_CELL) return h("span.prose", {}, marked(text));
  const start = h("span.prose", {}, marked(text.slice(0, LONGEST_CELL).replace(/\p{Surrogate}$/u, "")), "… ");
  const whole = () => (start.remove(), textBlock(text, newBudget()));
  return [start, expander(`Show more (${number(text.length)} characters in all)`, whole)];
}

function marked(text) {
  return text.split(REDACTED).map((piece, index) => (index % 2 ? h("mark", { title: "Redacted" }, piece) : piece));
}

/** A button that gives its place, and the keyboard's focus, to what it draws. */
function expander(label, draw) {
  function onclick({ currentTarget }) {
    const drawn = h("div.branch", { tabindex: -1 }, draw());
    currentTarget.replaceWith(drawn);
    drawn.focus({ preventScroll: true });
  }
  return h("button.link.more", { type: "button", onclick }, label);
}
