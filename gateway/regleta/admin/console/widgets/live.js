import { h } from "../core/dom.js";
import { patch } from "../core/patch.js";
import { poll } from "../core/polling.js";
import { notice } from "./blocks.js";

/** A region that shows `draw(await load())`, and that says so while it loads and when it cannot. */
export function live({ signal, seconds, load, draw }) {
  const node = h("div.live", {}, h("p.loading", {}, "Loading…"));
  let lastGood;

  function loaded(data) {
    lastGood = data;
    patch(node, h("div.stack", { "data-key": "content" }, draw(data)));
  }

  function failed(error) {
    // What a poll last saw is still worth seeing. The answer to other filters would mislead.
    const stale = seconds && lastGood ? h("div.stack", { "data-key": "content" }, draw(lastGood)) : null;
    const retry = h("button.link", { onclick: () => refresh() }, "Try again");
    const title = stale ? "This may be out of date." : "This could not be loaded.";
    patch(node, notice("bad", title, error.message, " ", retry), stale);
  }

  const refresh = poll({ signal, seconds, load, loaded, failed });
  return { node, refresh };
}
