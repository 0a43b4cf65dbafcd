// A call's arguments: a field for each parameter, or one JSON object for whatever fields cannot say.

import { h } from "../core/dom.js";
import { isObject } from "../core/json.js";
import { field } from "./fields.js";
import { parametersOf } from "./schema.js";

export function argumentsEditor(schema) {
  const parameters = parametersOf(schema);
  const fields = parameters.map((parameter, index) => field(parameter, `parameter-${index}`));
  const node = h("div.stack", {}, fields.map((each) => each.node));
  const toggle = h("button", { type: "button", onclick: switchView }, "Edit as JSON");
  let whole = null;

  function switchView() {
    const initial = whole ? null : fromFields({ complete: false });
    if (!whole && !initial) return;
    whole = initial && field({ name: "Arguments", type: "object", required: true, initial }, "arguments");
    node.replaceChildren(...(whole ? [whole] : fields).map((each) => each.node));
    toggle.textContent = whole ? "Discard this JSON" : "Edit as JSON";
  }

  function fromFields({ complete }) {
    const entries = collect(fields, (value, index) => {
      if (complete && parameters[index].required && value === undefined) throw new Error("This one is required.");
    });
    return entries && Object.fromEntries(entries);
  }

  function fromJson() {
    const entries = collect([whole], (value) => {
      if (!isObject(value)) throw new Error("Write an object, such as {}.");
    });
    return entries?.[0][1];
  }

  return { node, toggle, values: () => (whole ? fromJson() : fromFields({ complete: true })) };
}

/** Each field's [name, value]; or null, with the problems shown and the first of them in focus. */
function collect(fields, check) {
  const wrong = [];
  const entries = fields.map((each, index) => {
    try {
      const value = each.value();
      check(value, index);
      each.complain("");
      return [each.name, value];
    } catch (error) {
      each.complain(error.message);
      wrong.push(each);
      return null;
    }
  });
  wrong[0]?.control.focus();
  return wrong.length ? null : entries;
}
