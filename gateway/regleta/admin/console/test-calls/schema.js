// Reads from a JSON Schema what a form needs. It validates nothing: the tool does that, and says what is wrong.

import { isObject } from "../core/json.js";

// References may go round in a circle.
const MOST_STEPS = 16;
const ALTERNATIVES = Symbol("the branches of a union");

/** Each property as { name, required, nullable, type, choices, description, initial, shapes }. */
export function parametersOf(root, object = root) {
  const { properties, required } = simplified(object, root);
  return Object.entries(isObject(properties) ? properties : {}).map(([name, property]) => {
    const schema = simplified(property, root);
    const choices = choicesOf(schema);
    return {
      name,
      required: Array.isArray(required) && required.includes(name),
      nullable: Boolean(schema.nullable || choices?.includes(null)),
      type: typeof schema.type === "string" ? schema.type : "JSON",
      choices: choices?.filter((choice) => choice !== null),
      description: typeof schema.description === "string" ? schema.description : "",
      initial: schema.default ?? undefined,
      // A function, as a schema may hold itself.
      shapes: () => shapesOf(schema, root),
    };
  });
}

/** The parameters of each object that a value, or each item of a list, may be. */
function shapesOf(schema, root) {
  const alternatives = (each) => each[ALTERNATIVES]?.map((branch) => simplified(branch, root)) ?? [each];
  return alternatives(schema)
    .flatMap((each) => (each.items ? alternatives(simplified(each.items, root)) : [each]))
    .map((each) => parametersOf(root, each))
    .filter((keys) => keys.length > 0);
}

/** Follows references, and unwraps "this or null" and merges "all of these". */
function simplified(schema, root, steps = 0) {
  if (!isObject(schema) || steps > MOST_STEPS) return {};
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const inheriting = (inner) => merged([simplified(inner, root, steps + 1), own]);
  if (typeof $ref === "string") return inheriting(pointedAt($ref, root));
  if (Array.isArray(allOf)) {
    // Each branch takes its share of the steps, or a circle of them would multiply.
    return merged([...allOf.map((branch) => simplified(branch, root, steps + allOf.length)), own]);
  }
  const branches = anyOf ?? oneOf ?? (Array.isArray(own.type) ? own.type.map((type) => ({ type })) : null);
  if (!Array.isArray(branches)) return own;
  if (Array.isArray(own.type)) delete own.type;
  const others = branches.filter((branch) => branch?.type !== "null");
  if (others.length < branches.length) own.nullable = true;
  if (others.length === 1) return inheriting(others[0]);
  const constants = others.map((branch) => branch?.const);
  return constants.includes(undefined) ? { ...own, [ALTERNATIVES]: anyOf || oneOf ? others : undefined } : { enum: constants, ...own };
}

function merged(schemas) {
  const properties = Object.assign({}, ...schemas.map((schema) => schema.properties).filter(isObject));
  return Object.assign({}, ...schemas, { properties, required: schemas.flatMap((schema) => schema.required ?? []) });
}

function pointedAt(reference, root) {
  const [start, ...steps] = reference.split("/");
  if (start !== "#") return undefined;
  return steps.reduce((schema, step) => schema?.[step.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}

function choicesOf(schema) {
  if (Array.isArray(schema.enum)) return schema.enum;
  if ("const" in schema) return [schema.const];
  return schema.type === "boolean" ? [true, false] : undefined;
}
