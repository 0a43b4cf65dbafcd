import { read } from "../core/api.js";
import { h } from "../core/dom.js";
import { guardPresses } from "./presses.js";
import { toast } from "./toasts.js";

const TYPING_PAUSE_MS = 200;

guardPresses();

export function labelled(label, control) {
  return h("label.labelled", {}, h("span", {}, label), control);
}

/** `options` are [value, label]. */
export function select(options, chosen, attributes = {}) {
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, options.map(option));
}

/** A choice among the names in one of the API's listings, which arrive after it is drawn. */
export function nameSelect(listing, blankLabel, chosen, attributes) {
  const control = select([["", blankLabel], ...(chosen ? [[chosen, chosen]] : [])], chosen, attributes);
  const addNames = ({ items }) => {
    const others = items.filter(({ name }) => name !== chosen);
    control.append(...others.map(({ name }) => h("option", { value: name }, name)));
  };
  // The list beside it fails for the same reason, and says why.
  read(listing).then(addNames, () => {});
  return control;
}

/** One of a few, all in view. They are radio buttons, so the arrow keys work. */
export function segments(label, name, options, chosen) {
  const segment = ([value, text]) =>
    h("label", {}, h("input", { type: "radio", name, value, checked: value === chosen }), text);
  return h("div.segments", { role: "radiogroup", "aria-label": label }, options.map(segment));
}

/** A form that applies itself: at once for a choice, and after a pause for typing. */
export function filters(onChange, ...controls) {
  let timer;
  const apply = () => form.isConnected && onChange();
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(apply, target.type === "search" ? TYPING_PAUSE_MS : 0);
  };
  const form = h("form.filters", { oninput, onsubmit: (event) => event.preventDefault() }, controls);
  return { node: form, values: () => Object.fromEntries(new FormData(form)) };
}

/** A button whose `work` takes time. What `work` returns or throws is shown as a toast. */
export function action(label, work, attributes = {}) {
  const onclick = ({ currentTarget }) => whileBusy(currentTarget, async () => {
    try {
      const outcome = await work();
      if (outcome) toast("good", outcome);
    } catch (error) {
      toast("bad", error.message);
    }
  });
  return h("button", { type: "button", onclick, "data-acts": true, ...attributes }, label);
}

/** A form's `onsubmit`, which does `work` in place of leaving the page. */
export function submitting(button, work) {
  button.toggleAttribute("data-acts", true);
  return (event) => {
    event.preventDefault();
    whileBusy(button, work);
  };
}

/** Ignores presses until `work` is done. Disabling the button would throw the keyboard's focus away. */
async function whileBusy(button, work) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await work();
  } finally {
    button.ariaBusy = null;
  }
}

/** The attributes of a control that makes a change. */
export function forAdmins(session) {
  return session.admin ? {} : { disabled: true, title: "Sign in with an admin's key to do this." };
}
