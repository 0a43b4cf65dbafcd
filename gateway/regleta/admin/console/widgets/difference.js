// How a pinned tool has changed: the gateway's diff, under headings that say where, with the changed words marked.

import { h } from "../core/dom.js";
import { isObject } from "../core/json.js";
import { speltOut } from "./text.js";

const HEADER_LINES = 2;
const HUNK = /^@@ -(\d+)\S* \+(\d+)/;
const WORDS = /\\u[\da-f]{4}|\\.|[\p{L}\p{N}_]+|[^]/gu;
// Comparing takes the product of two lengths. Past this, all between the first and last change is marked.
const MOST_COMPARISONS = 250_000;
const FIELDS = new Map([["inputSchema", "Parameter"], ["outputSchema", "Result field"]]);

export function difference({ diff, accepted, proposed }) {
  const lines = located(diff, accepted, proposed);
  const twins = new Map(lines.map((line) => [`${line.sign}${JSON.stringify(line.path)}`, line.text]));
  let heading;
  return h("pre.diff", {}, lines.map(({ sign, text, path }) => {
    if (sign === "@") return h("span.muted", {}, "…");
    if (sign === " ") return h("span", {}, sign, speltOut(text));
    const twin = twins.get(`${sign === "+" ? "-" : "+"}${JSON.stringify(path)}`);
    const before = heading;
    heading = subject(path);
    return [
      accepted && heading !== before && h("strong", {}, speltOut(heading)),
      h(sign === "+" ? "ins" : "del", {}, sign, twin ? marked(text, twin) : speltOut(text)),
    ];
  }));
}

/** The diff's lines, each with the keys that lead to it in its definition. */
function located(diff, accepted, proposed) {
  const [oldPaths, newPaths] = [linePaths(accepted), linePaths(proposed)];
  let [oldLine, newLine] = [0, 0];
  return diff.split("\n").slice(HEADER_LINES).map((line) => {
    const sign = line[0];
    const path = (sign === "-" ? oldPaths[oldLine - 1] : newPaths[newLine - 1]) ?? [];
    if (sign === "@") [oldLine, newLine] = line.match(HUNK).slice(1).map(Number);
    if ("- ".includes(sign)) oldLine += 1;
    if ("+ ".includes(sign)) newLine += 1;
    return { sign, text: line.slice(1), path };
  }).slice(1);
}

/** A path for each line of `value` as the gateway writes it: indented, with its keys sorted. */
function linePaths(value, path = []) {
  const keys = Array.isArray(value) ? [...value.keys()] : isObject(value) ? Object.keys(value).sort() : [];
  return keys.length ? [path, ...keys.flatMap((key) => linePaths(value[key], [...path, key])), path] : [path];
}

function subject([part, ...keys]) {
  const names = [];
  for (let at = 0; at < keys.length - 1; at += 1) {
    if (keys[at] === "properties" || keys[at] === "$defs") names.push(keys[++at]);
  }
  return FIELDS.has(part) && names.length ? `${FIELDS.get(part)} ${names.join(".")}` : `The tool's ${part ?? "definition"}`;
}

/** `text`, with the words that `other` lacks in bold. */
function marked(text, other) {
  const words = text.match(WORDS);
  const kept = shared(words, other.match(WORDS));
  const runs = [];
  words.forEach((word, index) => {
    // A space between two changed words belongs to the change.
    const isChanged = !kept.has(index) || (word === " " && runs.at(-1)?.isChanged && !kept.has(index + 1));
    if (runs.length && runs.at(-1).isChanged === Boolean(isChanged)) runs.at(-1).text += word;
    else runs.push({ isChanged: Boolean(isChanged), text: word });
  });
  return runs.map((run) => (run.isChanged ? h("b", {}, speltOut(run.text)) : speltOut(run.text)));
}

/** The indexes in `a` of its longest subsequence in common with `b`. */
function shared(a, b) {
  const kept = new Set();
  let [start, aEnd, bEnd] = [0, a.length, b.length];
  while (start < aEnd && a[start] === b[start]) kept.add(start++);
  for (; start < Math.min(aEnd, bEnd) && a[aEnd - 1] === b[bEnd - 1]; bEnd -= 1) kept.add(--aEnd);
  const [left, right] = [a.slice(start, aEnd), b.slice(start, bEnd)];
  if (!right.length || left.length * right.length > MOST_COMPARISONS) return kept;
  const longest = Array.from({ length: left.length + 1 }, () => new Uint16Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i -= 1) {
    for (let j = right.length - 1; j >= 0; j -= 1) {
      longest[i][j] = left[i] === right[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < left.length && j < right.length;) {
    if (left[i] === right[j]) {
      kept.add(start + i++);
      j += 1;
    } else if (longest[i + 1][j] >= longest[i][j + 1]) i += 1;
    else j += 1;
  }
  return kept;
}
