// Who is signed in with which clients, whose accounts are stored, and removing both when someone leaves.

import { change } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { link, remember } from "../core/routes.js";
import { badge, card, empty, pageHead, when } from "../widgets/blocks.js";
import { action, filters, forAdmins, labelled } from "../widgets/controls.js";
import { confirmed } from "../widgets/dialog.js";
import { paged } from "../widgets/paged.js";
import { table } from "../widgets/table.js";
import { speltOut } from "../widgets/text.js";

export function people({ session, params, signal }) {
  const form = filters(search, labelled("Search", h("input", { type: "search", name: "search", value: params.search })));
  const list = paged({
    signal,
    seconds: 10,
    request: () => ["people", form.values()],
    draw: (items) => (items.length ? peopleTable(items, session) : nobody(form.values().search)),
  });

  function search() {
    remember("people", form.values());
    list.restart();
  }

  const summary = "Who is signed in with which clients, and who has connected accounts of their own.";
  return [pageHead("People", summary), form.node, card("Sign-ins and accounts", null, list.node)];
}

function nobody(search) {
  if (search) return empty("people", "Nobody matches", "Search for part of a name.");
  return empty("people", "Nobody is signed in or has an account",
    "People sign in once ", h("code", {}, "public_url"), " is set, and connect to mounts that have ", h("code", {}, "account"), ".",
  );
}

function peopleTable(items, session) {
  const removeButton = (person) =>
    action("Remove", () => remove(person), { class: "small", "aria-label": `Remove ${person.name}`, ...forAdmins(session) });
  return table("People", [
    { title: "Person", cell: who },
    { title: "Signed in", cell: signIns },
    { title: "Accounts", cell: ({ accounts }) => lines(accounts.map(account)) },
    { title: "Action", kind: "action", cell: removeButton },
  ], items, { key: ({ identity }) => identity, stacks: true });
}

function who(person) {
  return lines([h("a", { href: link("audit", { agent: person.name }) }, speltOut(person.name)), h("small.muted", {}, known(person))]);
}

function known({ identity }) {
  return identity.startsWith("agent:") ? "by key" : `at the provider as ${identity.slice(identity.indexOf("#") + 1)}`;
}

function signIns({ clients, browser_sessions: sessions }) {
  const client = ({ name, destination, refreshed_at: refreshed }) =>
    [speltOut(name), " ", h("small.muted", {}, destination, ", refreshed ", when(refreshed))];
  return lines([...clients.map(client), ...(sessions ? [plural(sessions, "browser session")] : [])]);
}

function account({ mount, connected_at: connected, refused }) {
  return [mount, " ", refused ? badge("refused by its server", "warn") : h("small.muted", {}, "connected ", when(connected))];
}

function lines(items) {
  return items.length ? h("div", {}, items.map((item) => h("div", {}, item))) : h("span.muted", {}, "None");
}

async function remove(person) {
  const { identity, name, clients, accounts } = person;
  const rest = identity.startsWith("agent:") ? "Their keys work until you revoke them." : "They can sign in again until the provider stops them.";
  const consequence = `This signs ${name} (${known(person)}) out of ${plural(clients.length, "client")} and every browser, ` +
    `and erases ${plural(accounts.length, "account")}. ${rest}`;
  if (!(await confirmed(`Remove ${name}?`, consequence, "Remove"))) return null;
  await change("people/remove", { identity });
  return `Signed ${name} out, and erased their accounts.`;
}
