// One parameter's field. Its `value()` is undefined when it is left out, and throws when it cannot be read.

import { h } from "../core/dom.js";
import { asText, isNumber, parseExactly, pretty, tryParse } from "../core/json.js";
import { select } from "../widgets/controls.js";

const JSON_EXAMPLES = { array: '["a", "b"]', object: '{"name": "value"}' };

export function field(parameter, id) {
  const { name, type, required, nullable, description } = parameter;
  const { control, read } = controlFor(parameter);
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
    ),
    value: () => (isNull.checked ? null : control.value === "" ? blank : read(control.value)),
    complain(message) {
      problem.textContent = message;
      control.ariaInvalid = String(Boolean(message));
    },
  };
}

function controlFor({ type, choices, initial, required }) {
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
  const placeholder = JSON_EXAMPLES[type] ?? 'Any JSON, such as "text" or 5';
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
