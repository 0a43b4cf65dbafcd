// Text that someone else wrote, for a person who must judge it.

import { h } from "../core/dom.js";
import { pretty } from "../core/json.js";

// Whatever takes no room, passes for a space or reorders its neighbours. U+2800 is a blank Braille cell.
const UNSEEN = /((?:(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

export function speltOut(text) {
  return text.split(UNSEEN).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return h("mark", { title: "Invisible characters" }, Array.from(piece, escaped).join(""));
  });
}

export function hasUnseen(text) {
  return UNSEEN.test(text);
}

/** A block that scrolls when it is long, and so takes the keyboard's focus. */
export function codeBlock(...content) {
  return h("pre.scrolls", { tabindex: 0 }, content);
}

export function jsonBlock(value) {
  return codeBlock(speltOut(pretty(value)));
}

function escaped(character) {
  const code = character.codePointAt(0).toString(16).padStart(4, "0");
  return code.length > 4 ? `\\u{${code}}` : `\\u${code}`;
}
