import { h } from "../core/dom.js";
import { patch } from "../core/patch.js";
import { poll } from "../core/polling.js";
import { notice } from "./blocks.js";

// Long enough for a usual answer to replace the one before without a flicker.
const GRACE_MS = 300;

/**
 * A region that shows `draw(await load(), isStale)`, and that says so while it loads and when it cannot.
 * Call `restart` when `load` is to ask something else. `clear` empties what `draw` fills outside the region.
 */
export function live({ signal, seconds, load, draw, clear }) {
  const loading = () => h("p.loading", {}, "Loading…");
  const content = (data, isStale) => h("div.stack", { "data-key": "content" }, draw(data, isStale));
  const node = h("div.live", {}, loading());
  let lastGood;
  let grace;

  function show(...children) {
    clearTimeout(grace);
    if (!lastGood) clear?.();
    patch(node, children);
  }

  function loaded(data) {
    lastGood = data;
    show(content(data, false));
  }

  function failed(error) {
    // What a poll last saw is still worth seeing.
    if (!seconds) lastGood = undefined;
    const retry = h("button.link", { onclick: () => refresh() }, "Try again");
    const title = lastGood ? "This may be out of date." : "This could not be loaded.";
    show(notice("bad", title, error.message, " ", retry), lastGood && content(lastGood, true));
  }

  function slow() {
    const warning = notice("warn", "The gateway is slow to answer.", lastGood && "This may be out of date.");
    show(warning, lastGood ? content(lastGood, true) : loading());
  }

  function restart() {
    lastGood = undefined;
    clearTimeout(grace);
    grace = setTimeout(() => show(loading()), GRACE_MS);
    return refresh();
  }

  const refresh = poll({ signal, seconds, load, loaded, failed, slow });
  return { node, refresh, restart };
}
