import { h } from "../core/dom.js";

const GOOD_NEWS_SECONDS = 6;
const MOST_TOASTS = 3;

/** Good news leaves by itself. Anything else stays until it is dismissed. */
export function toast(tone, message) {
  const toasts = document.getElementById("toasts");
  const dismiss = () => node.remove();
  const node = h("div.toast", { class: tone },
    h("p", {}, message),
    h("button.link", { onclick: dismiss }, "Dismiss"),
  );
  toasts.append(node);
  if (toasts.children.length > MOST_TOASTS) toasts.firstChild.remove();
  if (tone === "good") setTimeout(dismiss, GOOD_NEWS_SECONDS * 1000);
}
