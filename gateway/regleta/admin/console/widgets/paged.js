import { read } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { live } from "./live.js";

const PAGE_SIZE = 50;

/** A listing, one page at a time. `request()` gives [path, query]; call `restart` when that changes. */
export function paged({ signal, seconds, request, draw }) {
  // The API's cursors only go forward, so going back is forgetting the last one.
  let cursors = [];

  async function load(attempt) {
    const [path, query] = request();
    const trail = cursors;
    const page = await read(path, { ...query, limit: PAGE_SIZE, cursor: trail.at(-1) }, attempt);
    if (page.items.length || !trail.length) return { trail, ...page };
    // The last page has emptied, which says nothing of those before it.
    attempt.throwIfAborted();
    cursors = trail.slice(0, -1);
    return load(attempt);
  }

  async function turnTo(trail) {
    cursors = trail;
    await view.restart();
    view.node.querySelector(".scrolls-with-page")?.scrollTo(0, 0);
  }

  function pager({ trail, items, next, total }) {
    const isOnlyPage = !next && !trail.length;
    if (isOnlyPage && !total) return null;
    const before = trail.length * PAGE_SIZE;
    const range = `${number(before + 1)}–${number(before + items.length)}`;
    const turn = (label, to) => h("button.small", { disabled: !to, onclick: () => turnTo(to) }, label);
    return h("div.pager", { "data-key": "pager" },
      h("span.muted", { role: "status" }, total ? `${range} of ${number(total)}` : range),
      !isOnlyPage && [
        turn("Previous", trail.length > 0 && trail.slice(0, -1)),
        turn("Next", next && [...trail, next]),
      ],
    );
  }

  const view = live({ signal, seconds, load, draw: (page) => [draw(page.items), pager(page)] });
  return { ...view, restart: () => turnTo([]) };
}
