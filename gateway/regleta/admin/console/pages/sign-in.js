import { hasProvider, read, readiness, storedKey } from "../core/api.js";
import { h } from "../core/dom.js";
import { notice } from "../widgets/blocks.js";
import { labelled, submitting } from "../widgets/controls.js";
import { brand } from "../widgets/icons.js";

const FITS_IN_A_HEADER = /^[ -~]+$/;

export function signIn(reason, enter) {
  const key = h("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  const submit = h("button.primary", {}, "Sign in");
  const problem = h("div", {}, reason && notice("bad", reason));
  const form = h("form.card.padded.stack", { onsubmit: submitting(submit, () => attempt(key.value.trim())) },
    h("h1", {}, "Sign in"),
    problem,
    labelled("Admin key", key),
    submit,
    h("p.muted", {},
      "Use an approver's key or the config's ", h("code", {}, "admin_key"), ", or run ", h("code", {}, "regleta keys create admin"),
      " where the gateway runs. The key stays in this tab until you close it.",
    ),
  );

  async function attempt(typed) {
    try {
      if (!FITS_IN_A_HEADER.test(typed)) throw new Error("That is not a key. Copy it again, with nothing around it.");
      storedKey.set(typed);
      enter(await read("session"));
    } catch (error) {
      storedKey.forget();
      problem.replaceChildren(notice("bad", error.message));
      key.select();
    }
  }

  function offerReadOnly({ mounts }) {
    if (mounts) form.append(h("button", { type: "button", onclick: () => location.reload() }, "Continue read-only"));
  }

  function offerProvider(isThere) {
    if (!isThere) return;
    // The page that a link named is opened on the way back.
    const onclick = () => location.assign(`/admin/sign-in?${new URLSearchParams({ to: location.hash.slice(1) })}`);
    const button = h("button.primary", { type: "button", onclick }, "Sign in with your company");
    submit.classList.remove("primary");
    problem.after(button, h("p.muted", {}, "Or use a key."));
    if (!key.value) button.focus();
  }

  hasProvider().then(offerProvider, () => {});
  document.title = "Sign in · Regleta";
  readiness().then(offerReadOnly, () => {});
  return h("main.sign-in", {}, brand(), form);
}
