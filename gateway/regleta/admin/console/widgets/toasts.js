import { h } from "../core/dom.js";

const GOOD_NEWS_SECONDS = 6;
const MOST_TOASTS = 3;

// Each toast that tells of trouble, with the mounts that it is about.
const troubles = new Map();
// Those that were on show when the operator went on to press something else.
let passed = [];

addEventListener("click", ({ target, detail: clicks }) => {
  if (clicks < 2 && target.closest?.("button")) passed = [...troubles.keys()];
}, { capture: true });
addEventListener("hashchange", () => [...troubles.keys()].forEach(dismiss));

/** Good news leaves by itself. Trouble stays until a later action's outcome, another page, or its `mounts` mend. */
export function toast(tone, message, mounts = []) {
  const toasts = document.getElementById("toasts");
  const node = h("div.toast", { class: tone },
    h("p", {}, message),
    h("button.link", { onclick: () => dismiss(node) }, "Dismiss"),
  );
  passed.splice(0).forEach(dismiss);
  toasts.append(node);
  if (toasts.children.length > MOST_TOASTS) dismiss(toasts.firstChild);
  if (tone === "good") setTimeout(() => dismiss(node), GOOD_NEWS_SECONDS * 1000);
  else troubles.set(node, mounts);
}

/** Takes down each toast whose mounts are no longer among the `unwell`. */
export function dismissMended(unwell) {
  for (const [node, mounts] of troubles) {
    if (mounts.length && !mounts.some((name) => unwell.includes(name))) dismiss(node);
  }
}

function dismiss(node) {
  troubles.delete(node);
  node.remove();
}
