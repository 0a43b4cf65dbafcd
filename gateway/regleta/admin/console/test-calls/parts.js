// Reads on in a result that `max_result` cut into parts, with the tool that its caller would use.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { labelled } from "../widgets/controls.js";

const READ_TOOL = "regleta_read_result";
const LONGEST_SEARCH = 200;

/** Null for a result that came whole. `send(request)` makes a test call and shows what it gives. */
export function partsReader(result, send) {
  const { id, parts } = result?._meta?.["regleta/result"] ?? {};
  if (typeof id !== "string" || !Number.isInteger(parts) || parts < 2) return null;
  const read = (wanted) => send({ method: "tools/call", name: READ_TOOL, arguments: { id, ...wanted } });
  const part = h("input", { type: "number", min: 1, max: parts, value: 1, required: true, onchange: () => turn(0) });
  const search = h("input", { type: "search", maxlength: LONGEST_SEARCH, placeholder: "Text to find" });

  function turn(by) {
    part.value = Math.max(1, Math.min(Math.trunc(part.value) + by, parts));
    read({ part: part.valueAsNumber });
  }

  function onsubmit(event) {
    event.preventDefault();
    read({ part: part.valueAsNumber, search: search.value });
  }

  return h("form.filters", { onsubmit, "aria-label": "Parts of a long result" },
    labelled(`Part, of ${number(parts)}`, part),
    h("button", { type: "button", onclick: () => turn(1) }, "Next part"),
    labelled("Find from this part on", search),
    h("button", {}, "Find"),
  );
}
