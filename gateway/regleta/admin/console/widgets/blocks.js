// The pieces that pages are laid out with.

import { h } from "../core/dom.js";
import { relative } from "../core/format.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["ready", "ok", "active", "approved", "used"],
  bad: ["failed", "error"],
  warn: ["starting", "pending", "denied", "limited", "changed", "new", "suspended"],
};
const NOTICE_ICONS = { good: "approvals", info: "info", warn: "alert", bad: "alert" };

export function pageHead(title, summary, ...tools) {
  return h("div.page-head", {},
    h("div", {}, h("h1", {}, title), h("p.muted", {}, summary)),
    h("div.row", {}, tools),
  );
}

export function card(title, tools, ...content) {
  return h("section.card", { "aria-label": title },
    h("div.card-head", {}, h("h2", {}, title), tools && h("div.row", {}, tools)),
    content,
  );
}

export function badge(text, tone) {
  return h("span.badge", { class: tone }, text);
}

export function stateBadge(state) {
  return badge(state, Object.keys(TONES).find((tone) => TONES[tone].includes(state)));
}

export function notice(tone, title, ...advice) {
  return h("div.notice", { class: tone, role: tone === "bad" && "alert" },
    icon(NOTICE_ICONS[tone]),
    h("p", {}, h("strong", {}, title), " ", advice),
  );
}

export function empty(iconName, title, ...advice) {
  return h("div.empty", {}, icon(iconName), h("strong", {}, title), h("p.muted", {}, advice));
}

/** `pairs` are [term, description]. One with no description is left out. */
export function definitionList(pairs) {
  const known = pairs.filter(([, description]) => description);
  return h("dl.definitions", {}, known.map(([term, description]) => [h("dt", {}, term), h("dd", {}, description)]));
}

export function disclosure(title, ...content) {
  return h("details.disclosure", {}, h("summary", {}, title), content);
}

/** Its content is drawn when it is first open, so it may be huge or endless. */
export function lazyDisclosure(title, draw, open = false) {
  const node = disclosure(title, open && draw());
  node.open = open;
  if (!open) node.addEventListener("toggle", () => node.append(draw()), { once: true });
  return node;
}

export function when(time) {
  const date = new Date(time);
  return h("time", { datetime: time, title: date.toLocaleString() }, relative(date));
}
