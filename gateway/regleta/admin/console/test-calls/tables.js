// Finds the table in a result's data, if it has one.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { asText, isNumber, isObject } from "../core/json.js";
import { definitionList } from "../widgets/blocks.js";
import { table } from "../widgets/table.js";

const MOST_ROWS = 200;
const MOST_COLUMNS = 60;
const LONGEST_CELL = 500;

/** For records, { columns, rows }, or an object that holds one list of records. Otherwise null. */
export function tabulated(data) {
  if (areRecords(data)) return ofRecords(data);
  if (!isObject(data)) return null;
  const { columns, rows, ...rest } = data;
  if (Array.isArray(columns) && Array.isArray(rows) && rows.every((row) => Array.isArray(row) && row.length === columns.length)) {
    return [grid(columns.map(asText), rows), beside(Object.entries(rest))];
  }
  const lists = Object.keys(data).filter((name) => areRecords(data[name]));
  if (lists.length !== 1) return null;
  return [ofRecords(data[lists[0]]), beside(Object.entries(data).filter(([name]) => name !== lists[0]))];
}

function areRecords(value) {
  return Array.isArray(value) && value.length > 0 && value.every(isObject);
}

function ofRecords(records) {
  const names = [...new Set(records.slice(0, MOST_ROWS).flatMap(Object.keys))];
  const shown = names.slice(0, MOST_COLUMNS);
  return grid(names, records.map((record) => shown.map((name) => (Object.hasOwn(record, name) ? record[name] : ""))));
}

function grid(names, rows) {
  const shown = rows.slice(0, MOST_ROWS);
  const columns = names.slice(0, MOST_COLUMNS).map((title, index) => ({
    title,
    kind: shown.every((row) => row[index] === null || isNumber(row[index])) && "number",
    cell: (row) => cell(row[index]),
  }));
  const isCut = shown.length < rows.length || columns.length < names.length;
  const size = `${number(shown.length)} of ${number(rows.length)} rows and ${columns.length} of ${names.length} columns`;
  return [table("The result's rows", columns, shown), isCut && h("small", {}, `${size}. The download has them all.`)];
}

function cell(value) {
  if (value == null) return h("span.muted", {}, "null");
  const text = asText(value);
  return text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
}

function beside(entries) {
  return entries.length > 0 && definitionList(entries.map(([name, value]) => [name, cell(value)]));
}
