// What surrounds every page: the navigation with its counts, and who is signed in.

import { read } from "./core/api.js";
import { h } from "./core/dom.js";
import { sum } from "./core/format.js";
import { patch } from "./core/patch.js";
import { poll } from "./core/polling.js";
import { currentRoute, link } from "./core/routes.js";
import { agents } from "./pages/agents.js";
import { approvals, MOST_WAITING } from "./pages/approvals.js";
import { audit } from "./pages/audit.js";
import { catalogue } from "./pages/catalogue.js";
import { overview } from "./pages/overview.js";
import { people } from "./pages/people.js";
import { pins } from "./pages/pins.js";
import { notice } from "./widgets/blocks.js";
import { brand, icon } from "./widgets/icons.js";

const PAGES = new Map([
  ["overview", { title: "Overview", build: overview, counted: "failed" }],
  ["catalogue", { title: "Catalogue", build: catalogue }],
  ["agents", { title: "Agents", build: agents }],
  ["people", { title: "People", build: people }],
  ["approvals", { title: "Approvals", build: approvals, counted: "waiting" }],
  ["pins", { title: "Pins", build: pins, counted: "withheld" }],
  ["audit", { title: "Audit", build: audit }],
]);

export function shell(session, signal, leave) {
  const onlyApproves = !session.admin && !session.open;
  const pages = onlyApproves ? ["approvals"] : [...PAGES.keys()];
  const navigation = h("nav", { "aria-label": "Pages" });
  const main = h("main", { tabindex: -1 });
  let current;
  let visit;
  let counts = {};

  function drawNavigation() {
    patch(navigation, pages.map((name) => pageLink(name, name === current, counts[name])));
    document.title = `${counts.approvals ? `(${counts.approvals}) ` : ""}${PAGES.get(current).title} · Regleta`;
  }

  function openPage() {
    const { page, params } = currentRoute();
    current = pages.includes(page) ? page : pages[0];
    visit?.abort();
    visit = new AbortController();
    const context = { session, params, signal: AbortSignal.any([signal, visit.signal]) };
    main.replaceChildren(...(isReadOnly(session) ? [readOnlyNotice()] : []), ...PAGES.get(current).build(context));
    drawNavigation();
  }

  function onNavigation() {
    openPage();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  function onCounts(fresh) {
    counts = fresh;
    drawNavigation();
  }

  openPage();
  addEventListener("hashchange", onNavigation, { signal });
  // A failure needs no word here: the page says it.
  poll({ signal, seconds: 3, load: (attempt) => loadCounts(attempt, onlyApproves), loaded: onCounts, failed: () => onCounts({}) });

  return h("div.shell", {},
    h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
    h("header.sidebar", {}, brand(), navigation, account(session, leave)),
    main,
  );
}

async function loadCounts(signal, onlyApproves) {
  const [mounts, waiting] = await Promise.all([
    onlyApproves ? { items: [] } : read("mounts", {}, signal),
    read("approvals", { limit: MOST_WAITING }, signal),
  ]);
  return {
    overview: mounts.items.filter((mount) => mount.state === "failed").length,
    approvals: waiting.next ? `${MOST_WAITING}+` : waiting.items.length,
    pins: sum(mounts.items.map((mount) => mount.withheld)),
  };
}

function pageLink(name, isCurrent, count) {
  const { title, counted } = PAGES.get(name);
  return h("a", { href: link(name), "aria-current": isCurrent && "page" },
    icon(name),
    h("span", {}, title),
    count ? h("span.count", { class: counted }, count, h("span.unseen", {}, ` ${counted}`)) : null,
  );
}

function isReadOnly({ admin, open }) {
  return open && !admin;
}

function account(session, leave) {
  const { agent, version } = session;
  const isSignedIn = !isReadOnly(session);
  return h("div.account", {},
    h("div", {}, h("strong", {}, isSignedIn ? agent : "Read-only"), h("small", {}, `Regleta ${version}`)),
    h("button.small", { onclick: () => leave() }, isSignedIn ? "Sign out" : "Sign in"),
  );
}

function readOnlyNotice() {
  return notice("info", "This gateway is open, so the console is read-only.",
    "To try tools and make changes, run ", h("code", {}, "regleta keys create admin"),
    " and sign in with that key. From then on, every agent needs a key too.",
  );
}
