// Redraws by changing only what differs, so that focus, selection, scrolling and open panels survive a poll.
//
// A node that stays takes the place of its fresh twin. So a click handler must find its element in the
// event, and a list's items need a `data-key`, lest the button under the user's finger become another's.

import { nodes } from "./dom.js";

// Set by the user or by a running action, not by the data.
const LIVE_ATTRIBUTES = new Set(["open", "aria-busy", "aria-disabled"]);

export function patch(container, ...children) {
  const hadFocus = container.contains(document.activeElement);
  patchChildren(container, nodes(children));
  if (hadFocus && !container.contains(document.activeElement)) {
    container.tabIndex = -1;
    container.focus({ preventScroll: true });
  }
}

function patchChildren(parent, fresh) {
  const unclaimed = Map.groupBy([...parent.childNodes].reverse(), identity);
  const wanted = fresh.map((node) => {
    const twin = unclaimed.get(identity(node))?.pop();
    return twin ? patchNode(twin, node) : node;
  });
  for (const stale of [...unclaimed.values()].flat()) stale.remove();
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function patchNode(node, fresh) {
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (LIVE_ATTRIBUTES.has(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.onclick = fresh.onclick;
  patchChildren(node, [...fresh.childNodes]);
  return node;
}
