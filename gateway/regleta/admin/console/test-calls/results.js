// What a test call gave: a tool's content, a resource's contents or a prompt's messages.

import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { isNumber, isObject, pretty, tryParse } from "../core/json.js";
import { badge, disclosure, notice, stateBadge } from "../widgets/blocks.js";
import { download } from "../widgets/download.js";
import { dataView, inBatches, LONGEST_TEXT, newBudget, textBlock } from "./data.js";

// Parsing that keeps every digit takes too long on more.
const LONGEST_PARSED = 2_000_000;

export function outcome({ result, error, outcome: ended, duration_ms: ms }) {
  const whole = asJson(result ?? error);
  const save = () => download("result.json", new Blob([whole], { type: "application/json" }));
  return h("div.result.stack", {},
    h("div.row", {},
      h("h3", {}, "Result"),
      h("span.row", { role: "status" }, stateBadge(ended), h("small", {}, duration(ms))),
      h("button.link", { onclick: save }, "Download"),
    ),
    error ? notice("bad", `Error ${error.code}.`, error.message) : parts(result),
    disclosure("As JSON", textBlock(whole, newBudget())),
  );
}

/** Indenting can make a deep result hundreds of times longer. */
function asJson(value) {
  const compact = JSON.stringify(value);
  return compact.length > LONGEST_TEXT ? compact : pretty(value);
}

function parts({ content, structuredContent, contents, messages, inputRequests }) {
  if (inputRequests) return notice("warn", "It stopped to ask its caller a question.", "Answer it from an MCP client.");
  const pieces = [
    ...withoutRepeats(content ?? [], structuredContent),
    ...(contents ?? []).map((each) => (budget) => resource(each, budget)),
    ...(messages ?? []).map(({ role, content: said }) => (budget) =>
      h("div.stack.tight", {}, h("div", {}, badge(role)), block(said, budget))),
  ];
  return pieces.length ? inBatches(pieces, newBudget(), (draw, budget) => draw(budget)) : h("p.muted", {}, "It is empty.");
}

/** Most tools repeat their data as text. The SDKs wrap a lone value in an object, and give a list a block for each item. */
function withoutRepeats(content, data) {
  const drawers = (blocks) => blocks.map((each) => (budget) => block(each, budget));
  if (data == null) return drawers(content);
  const { texts = [], others = [] } = Object.groupBy(content, ({ type }) => (type === "text" ? "texts" : "others"));
  const wrapped = isObject(data) && Object.keys(data).length === 1 ? Object.values(data)[0] : data;
  const says = ({ text }, value) => text === value || isSame(value, tryParse(text, JSON.parse));
  const drawData = (value) => (budget) => h("div.branch", {}, dataView(value, budget));
  if (Array.isArray(wrapped) && wrapped.length === texts.length && texts.every((each, at) => says(each, wrapped[at]))) {
    return wrapped.every(isObject) ? [drawData(wrapped), ...drawers(others)] : drawers(content);
  }
  if (isSame(wrapped, content)) return drawers(content);
  const repeat = texts.find((each) => says(each, data) || says(each, wrapped));
  if (!repeat) return [...drawers(content), drawData(data)];
  // The text is preferred, as it has each number as the tool wrote it.
  if (repeat.text.length <= LONGEST_PARSED || typeof wrapped === "string") return drawers(content);
  return [drawData(data), ...drawers(content.filter((each) => each !== repeat))];
}

/** Whatever the order of the keys. */
function isSame(ours, theirs) {
  if (isNumber(ours)) return Number(ours.rawJSON ?? ours) === theirs;
  if (!(ours && theirs && typeof ours === "object" && typeof theirs === "object")) return ours === theirs;
  const keys = Object.keys(ours);
  return keys.length === Object.keys(theirs).length && keys.every((key) => isSame(ours[key], theirs[key]));
}

function block(content, budget) {
  switch (content.type) {
    case "text":
      return textOrData(content.text, budget);
    case "image":
    case "audio":
      return media(content.mimeType, content.data);
    case "resource":
      return resource(content.resource, budget);
    case "resource_link":
      // Not an anchor: where it leads is a server's choice.
      return h("div", {}, badge("link"), dataView({ name: content.name ?? null, uri: content.uri ?? null }, budget));
    default:
      return dataView(content, budget);
  }
}

function resource({ uri, mimeType, text, blob }, budget) {
  return h("div.stack.tight", {},
    h("small", {}, h("code", {}, uri), " ", mimeType),
    text === undefined ? media(mimeType, blob) : textOrData(text, budget),
  );
}

function media(type, base64) {
  const src = `data:${type};base64,${base64}`;
  if (type?.startsWith("image/")) return h("img", { src, alt: "An image in the result" });
  if (type?.startsWith("audio/")) return h("audio", { src, controls: true });
  return h("p.muted", {}, "Binary data. The download has it in base64.");
}

function textOrData(text, budget) {
  const data = text.length <= LONGEST_PARSED ? tryParse(text) : undefined;
  return isObject(data) || Array.isArray(data) ? h("div.branch", {}, dataView(data, budget)) : textBlock(text, budget);
}
