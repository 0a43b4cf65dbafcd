import { h } from "../core/dom.js";

const KEEP_SECONDS = 60;

/** Hands `blob` to the browser as a file. A plain link to the API could not carry the key. */
export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_SECONDS * 1000);
}
