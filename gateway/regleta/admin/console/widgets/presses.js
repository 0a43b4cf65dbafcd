// Keeps a press from doing what the operator did not choose, on a page that redraws by itself.
//
// A button that makes a change is marked `data-acts`. It is held for a moment when it comes under the pointer,
// takes another button's place or changes its label. Any other answers at once.

import { toast } from "./toasts.js";

// Longer than it takes to see a change and stop a finger, and shorter than it takes to read a request.
const HOLD_MS = 800;
const ACTS = "[data-acts]";
const CONTROLS = "button, a, summary, label, input, select, textarea, dialog";

export function guardPresses() {
  const releases = new WeakMap();
  const renamed = new WeakSet();
  let pointer;
  let seen = new Map();
  let pointedAt;
  let firstPressed;
  let pressedWhileHeld;

  function look() {
    seen = buttonsInReach();
    pointedAt = pointer && document.elementFromPoint(pointer.clientX, pointer.clientY)?.closest(ACTS);
  }

  function hold(button) {
    clearTimeout(releases.get(button));
    button.ariaDisabled = "true";
    releases.set(button, setTimeout(() => {
      button.removeAttribute("aria-disabled");
      renamed.delete(button);
    }, HOLD_MS));
  }

  function onRedraw() {
    const [before, pointedAtBefore] = [seen, pointedAt];
    look();
    const vacated = [...before].filter(([button, { box }]) => !isSamePlace(box, seen.get(button)?.box));
    for (const [button, { box, label }] of seen) {
      if (!button.matches(ACTS)) continue;
      const cameUnderPointer = button === pointedAt && button !== pointedAtBefore;
      const tookAPlace = vacated.some(([other, was]) => other !== button && overlap(box, was.box));
      const wasRenamed = before.has(button) && before.get(button).label !== label;
      if (wasRenamed) renamed.add(button);
      if (cameUnderPointer || tookAPlace || wasRenamed) hold(button);
    }
  }

  function onPointer(event) {
    pointer = event;
    pointedAt = event.target.closest?.(ACTS);
  }

  /** The second half of a double click was aimed at what the first half hit, and that has acted already. */
  function isEcho({ detail, target }) {
    return detail > 1 && (target.closest(ACTS) || target.closest(CONTROLS) !== firstPressed);
  }

  function onMouseDown(event) {
    if (event.detail === 1) firstPressed = event.target.closest(CONTROLS);
    pressedWhileHeld = event.target.closest(`${ACTS}[aria-disabled]`);
    // Nor may it move the focus, as it would on the backdrop of a dialog that the first half opened.
    if (isEcho(event)) event.preventDefault();
  }

  function onClick(event) {
    const button = event.target.closest(ACTS);
    // The keyboard reaches the same button wherever it has moved to.
    const isEarly = button && (event.detail ? button.ariaDisabled || button === pressedWhileHeld : renamed.has(button));
    if (!isEarly && !isEcho(event)) return;
    swallow(event);
    if (!isEcho(event)) toast("warn", `“${labelOf(button)}” had only just appeared there, so that press did nothing. Look, and press again.`);
  }

  function onKeyDown(event) {
    const isNewLine = event.target.matches("textarea") && !event.ctrlKey && !event.metaKey;
    const presses = event.key === "Enter" ? !isNewLine : event.key === " " && event.target.matches("button");
    if (event.repeat && presses) swallow(event);
  }

  new MutationObserver(onRedraw).observe(document.body, {
    subtree: true, childList: true, characterData: true, attributeFilter: ["open", "hidden", "aria-label"],
  });
  // What the operator moves, by scrolling or resizing, is no surprise to them.
  const listeners = {
    scroll: look, resize: look, pointermove: onPointer, pointerdown: onPointer,
    mousedown: onMouseDown, click: onClick, keydown: onKeyDown,
  };
  for (const [type, listener] of Object.entries(listeners)) addEventListener(type, listener, { capture: true });
}

function buttonsInReach() {
  const buttons = [...(document.querySelector("dialog[open]") ?? document).querySelectorAll("button")];
  return new Map(buttons
    .filter((button) => button.checkVisibility())
    .map((button) => [button, { box: button.getBoundingClientRect(), label: labelOf(button) }]));
}

function labelOf(button) {
  return button.ariaLabel ?? button.textContent;
}

function isSamePlace(a, b) {
  return a.x === b?.x && a.y === b.y;
}

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}
