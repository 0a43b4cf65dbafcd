// What a test call gave: a tool's content, a resource's contents or a prompt's messages.

import { h } from "../core/dom.js";
import { duration, number } from "../core/format.js";
import { parse, pretty, tryParse } from "../core/json.js";
import { badge, disclosure, notice, stateBadge } from "../widgets/blocks.js";
import { download } from "../widgets/download.js";
import { codeBlock } from "../widgets/text.js";
import { tabulated } from "./tables.js";

// A browser takes seconds to lay out megabytes of text.
const LONGEST_TEXT = 100_000;

export function outcome({ result, error, duration_ms: ms }) {
  const whole = pretty(result ?? error);
  const save = () => download("result.json", new Blob([whole], { type: "application/json" }));
  return h("div.result.stack", {},
    h("div.row", {},
      h("h3", {}, "Result"),
      h("span.row", { role: "status" }, stateBadge(error || result.isError ? "error" : "ok"), h("small", {}, duration(ms))),
      h("button.link", { onclick: save }, "Download"),
    ),
    error ? notice("bad", `Error ${error.code}.`, error.message) : parts(result),
    disclosure("As JSON", text(whole)),
  );
}

function parts({ content, structuredContent: data, contents, messages, inputRequests }) {
  if (inputRequests) return notice("warn", "It stopped to ask its caller a question.", "Answer it from an MCP client.");
  const shown = [
    ...(content ?? []).map(block),
    ...(contents ?? []).map(resource),
    ...(messages ?? []).map((message) => h("div.stack.tight", {}, h("div", {}, badge(message.role)), block(message.content))),
  ];
  if (data != null && !content?.some((each) => repeats(each, data))) shown.push(tabulated(data) ?? text(pretty(data)));
  return shown.length ? shown : h("p.muted", {}, "It is empty.");
}

/** Most tools repeat their data as text, and the SDKs wrap a lone value as { result }. */
function repeats({ type, text: written }, data) {
  if (type !== "text") return false;
  const forms = Object.keys(data).length === 1 && data.result !== undefined ? [data, data.result] : [data];
  const said = pretty(tryParse(written, parse));
  return forms.some((form) => form === written || pretty(form) === said);
}

function block(content) {
  switch (content.type) {
    case "text":
      return textOrData(content.text);
    case "image":
    case "audio":
      return media(content.mimeType, content.data);
    case "resource":
      return resource(content.resource);
    case "resource_link":
      // Not an anchor: where it leads is a server's choice.
      return h("p", {}, badge("link"), " ", content.name, " ", h("code", {}, content.uri));
    default:
      return text(pretty(content));
  }
}

function resource({ uri, mimeType, text: written, blob }) {
  return h("div.stack.tight", {},
    h("small", {}, h("code", {}, uri), " ", mimeType),
    written === undefined ? media(mimeType, blob) : textOrData(written),
  );
}

function media(type, base64) {
  const src = `data:${type};base64,${base64}`;
  if (type?.startsWith("image/")) return h("img", { src, alt: "An image in the result" });
  if (type?.startsWith("audio/")) return h("audio", { src, controls: true });
  return h("p.muted", {}, "Binary data. The download has it in base64.");
}

function textOrData(written) {
  const data = tryParse(written);
  return tabulated(data) ?? text(data && typeof data === "object" ? pretty(data) : written);
}

function text(written) {
  const note = `These are the first ${number(LONGEST_TEXT)} characters. The download has them all.`;
  return [codeBlock(written.slice(0, LONGEST_TEXT)), written.length > LONGEST_TEXT && h("small", {}, note)];
}
