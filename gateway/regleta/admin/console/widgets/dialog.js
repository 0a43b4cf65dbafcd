import { h } from "../core/dom.js";

/** A modal dialog. Closing it takes it out of the page, with whatever secret it showed. */
export function openDialog(title, ...content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("div.stack", {}, h("h2", {}, title), content),
  );
  document.querySelector(".shell").append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeButton(label, attributes = {}) {
  const onclick = ({ currentTarget }) => currentTarget.closest("dialog").close(attributes.value);
  return h("button", { type: "button", onclick, "data-acts": true, ...attributes }, label);
}

export function confirmed(title, consequence, verb) {
  const dialog = openDialog(title,
    consequence,
    h("div.row.end", {}, closeButton("Cancel"), closeButton(verb, { class: "danger", value: "yes" })),
  );
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}
