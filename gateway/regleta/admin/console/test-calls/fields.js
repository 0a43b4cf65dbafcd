// One parameter's field. Its `value()` is undefined when it is left out, and throws when it cannot be read.

import { h } from "../core/dom.js";
import { asText, isNumber, parseExactly, pretty, tryParse } from "../core/json.js";
import { lazyDisclosure } from "../widgets/blocks.js";
import { select } from "../widgets/controls.js";

const MOST_OPEN_KEYS = 20;
const JSON_EXAMPLES = { array: '["a", "b"]', object: '{"name": "value"}' };

export function field(parameter, id) {
  const { name, type, required, nullable, description } = parameter;
  const shapes = parameter.shapes?.() ?? [];
  const { control, read } = controlFor(parameter, shapes[0]);
  // Leaving out a text that was cleared would bring its default back.
  const blank = type === "string" && !parameter.choices && parameter.initial ? "" : undefined;
  const isNull = h("input", { type: "checkbox", "aria-label": `Send null for ${name}` });
  const problem = h("small.bad-text", { id: `${id}-problem` });
  isNull.onchange = () => (control.disabled = isNull.checked);
  control.id = id;
  control.setAttribute("aria-describedby", `${id}-help ${id}-problem`);
  control.ariaRequired = String(required);

  return {
    name,
    control,
    node: h("div.field", {},
      h("div.row", {},
        h("label", { for: id }, name),
        h("small", {}, [!parameter.choices && type, required && "required"].filter(Boolean).join(", ")),
        nullable && h("label.null", {}, isNull, "null"),
      ),
      control,
      h("small", { id: `${id}-help` }, description),
      problem,
      keysOf(parameter, shapes, true),
    ),
    value: () => (isNull.checked ? null : control.value === "" ? blank : read(control.value)),
    complain(message) {
      problem.textContent = message;
      control.ariaInvalid = String(Boolean(message));
    },
  };
}

function keysOf({ name, type }, shapes, open) {
  const key = (each) => h("li", {},
    h("code", {}, each.name), " ",
    h("small", {}, [each.choices?.map(asText).join(" | ") ?? each.type, each.required && "required"].filter(Boolean).join(", ")),
    each.description && h("small.prose", {}, ` · ${each.description}`),
    keysOf(each, each.shapes(), false),
  );
  const lists = () => shapes.map((keys, index) => [index > 0 && h("small", {}, "or"), h("ul.outline", {}, keys.map(key))]);
  const title = type === "array" ? `Keys of each item of ${name}` : `Keys of ${name}`;
  return shapes.length > 0 && lazyDisclosure(title, () => h("div.branch.indented", {}, lists()), open && shapes.flat().length <= MOST_OPEN_KEYS);
}

function example(type, keys) {
  if (!keys) return JSON_EXAMPLES[type] ?? 'Any JSON, such as "text" or 5';
  const needed = keys.filter(({ required }) => required);
  const object = `{${(needed.length ? needed : keys.slice(0, 1)).map(({ name }) => `${JSON.stringify(name)}: …`).join(", ")}}`;
  return type === "array" ? `[${object}]` : object;
}

function controlFor({ type, choices, initial, required }, keys) {
  if (choices) {
    const options = choices.map((choice) => [JSON.stringify(choice), asText(choice)]);
    const blank = ["", required ? "Choose…" : "Leave out"];
    return { control: select([blank, ...options], JSON.stringify(initial)), read: parseExactly };
  }
  if (type === "string") {
    return { control: h("textarea", { rows: 1, spellcheck: "false" }, asText(initial)), read: (text) => text };
  }
  if (type === "integer" || type === "number") {
    // Not type="number", whose arrows and wheel would round a big integer.
    return { control: h("input", { value: asText(initial), autocomplete: "off" }), read: readNumber };
  }
  const placeholder = example(type, keys);
  return { control: h("textarea.json", { rows: 2, spellcheck: "false", placeholder }, pretty(initial)), read: readJson };
}

function readNumber(text) {
  const value = tryParse(text);
  if (!isNumber(value)) throw new Error("Write a number, such as 12 or 0.5.");
  return value;
}

function readJson(text) {
  try {
    return parseExactly(text);
  } catch (cause) {
    throw new Error(`This is not JSON. ${cause.message}`, { cause });
  }
}
