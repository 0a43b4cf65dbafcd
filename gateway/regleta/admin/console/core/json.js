// JSON that keeps its digits: a number that JavaScript would change stays as the text that it was written in.

/** For the admin API's answers, whose decimals are floats already and may be added up. */
export function parse(text) {
  // A reviver is some ten times slower, and only such digits can need it.
  if (!/[:,[\s]-?(\d{16}|[\d.]{1,40}e)|^[-\d]/i.test(text)) return JSON.parse(text);
  return parseKeeping(text, (value) => Math.abs(value) > Number.MAX_SAFE_INTEGER);
}

/** For what a person or a tool wrote, where 19.90 must not become 19.9. */
export function parseExactly(text) {
  return parseKeeping(text, (value, source) => String(value) !== source);
}

function parseKeeping(text, keeps) {
  return JSON.parse(text, (_, value, context) => {
    return typeof value === "number" && keeps(value, context.source) ? JSON.rawJSON(context.source) : value;
  });
}

/** Undefined if `text` is not JSON. */
export function tryParse(text, parser = parseExactly) {
  try {
    return parser(text);
  } catch {
    return undefined;
  }
}

export function pretty(value) {
  return JSON.stringify(value, null, 2);
}

/** A string as it is, and anything else as JSON. */
export function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function isNumber(value) {
  return typeof value === "number" || JSON.isRawJSON(value);
}

export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
}
