import { h } from "../core/dom.js";

/**
 * `columns` are { title, cell(item), kind? }, where `kind` is a class such as "number".
 * At phone width a table that `stacks` gives each cell a line; any other scrolls sideways.
 */
export function table(label, columns, items, { key, stacks } = {}) {
  const head = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const row = (item) => h("tr", { "data-key": key?.(item) },
    columns.map(({ title, cell, kind }) => h("td", { class: kind, "data-title": stacks && title }, cell(item))),
  );
  return h("div.table", { class: stacks && "stacks", role: "group", "aria-label": label, tabindex: !stacks && 0 },
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, items.map(row))),
  );
}
