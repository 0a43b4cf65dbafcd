// Issued keys: their list, issuing one, and revoking one.

import { change } from "../core/api.js";
import { h } from "../core/dom.js";
import { definitionList, empty, notice, stateBadge, when } from "../widgets/blocks.js";
import { action, forAdmins, labelled, select, submitting } from "../widgets/controls.js";
import { closeButton, confirmed, openDialog } from "../widgets/dialog.js";
import { table } from "../widgets/table.js";

const LIFETIMES = [["1d", "In a day"], ["30d", "In 30 days"], ["90d", "In 90 days"], ["365d", "In a year"], ["", "Never"]];

export function keyTable(keys, session) {
  if (!keys.length) {
    return empty("agents", "No key has been issued", "Issue one for an agent above. Keys in the config are not listed.");
  }
  const revokeButton = (key) =>
    action("Revoke", () => revoke(key, session), { class: "small", "aria-label": `Revoke ${key.name}`, ...forAdmins(session) });
  return table("Issued keys", [
    { title: "Key", cell: ({ name, id }) => h("span", {}, name, " ", h("code.muted", {}, id)) },
    { title: "Agent", cell: ({ agent }) => agent },
    { title: "State", cell: ({ state }) => stateBadge(state) },
    { title: "Issued", cell: (key) => h("span", {}, when(key.created_at), ` by ${key.created_by}`) },
    { title: "Last used", cell: (key) => (key.last_used_at ? when(key.last_used_at) : "Never") },
    { title: "Expires", cell: (key) => (key.expires_at ? when(key.expires_at) : "Never") },
    { title: "Action", kind: "action", cell: (key) => ["active", "suspended"].includes(key.state) && revokeButton(key) },
  ], keys, { key: ({ id }) => id, stacks: true });
}

export function askForKey(agent) {
  const label = h("input", { maxlength: 200, placeholder: "Where it will be used" });
  const expires = select(LIFETIMES, "90d");
  const submit = h("button.primary", {}, "Issue");
  const problem = h("div");

  async function issue() {
    try {
      const issued = await change("keys", { agent, label: label.value || null, expires: expires.value || null });
      dialog.close();
      showOnce(issued);
    } catch (error) {
      problem.replaceChildren(notice("bad", error.message));
    }
  }

  const dialog = openDialog(`Issue a key for ${agent}`,
    h("form.stack", { onsubmit: submitting(submit, issue) },
      problem,
      labelled("Label", label),
      labelled("Expires", expires),
      h("div.row.end", {}, closeButton("Cancel"), submit),
    ),
  );
}

function showOnce({ agent, key }) {
  const shown = h("textarea.json", { readonly: true, onfocus: () => shown.select() }, key);

  async function copy({ currentTarget }) {
    await navigator.clipboard.writeText(key);
    currentTarget.textContent = "Copied";
  }

  openDialog(`The new key for ${agent}`,
    notice("warn", "Copy it now.", "Only its hash is kept, so it cannot be shown again."),
    labelled("Key", shown),
    h("div.row.end", {},
      // A page served over plain HTTP from another machine has no clipboard.
      navigator.clipboard && h("button", { onclick: copy }, "Copy"),
      closeButton("Done", { class: "primary" }),
    ),
  );
}

async function revoke({ id, name, agent, created_at: issued, created_by: issuer, last_used_at: used }, session) {
  const consequence = [
    session.credential === `key:${id}` && notice("warn", "You are signed in with this key.", "Revoking it signs you out."),
    definitionList([
      ["Key", h("code", {}, id)],
      ["Agent", agent],
      ["Issued", [when(issued), ` by ${issuer}`]],
      ["Last used", used ? when(used) : "Never"],
    ]),
    h("p", {}, `${agent} can no longer use this key, and its open calls end. This cannot be undone.`),
  ];
  if (!(await confirmed(`Revoke the key ${name}?`, consequence, "Revoke"))) return null;
  await change(`keys/${encodeURIComponent(id)}`, undefined, { method: "DELETE" });
  return `Revoked ${name} (${id}).`;
}
