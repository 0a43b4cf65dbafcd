// Decides between the sign-in page and the console, at the start and whenever the key changes.

import { claimSession, endSession, events, read, readiness, storedKey } from "./core/api.js";
import { signIn } from "./pages/sign-in.js";
import { shell } from "./shell.js";

let showing = new AbortController();

function show(build) {
  showing.abort();
  showing = new AbortController();
  document.getElementById("console").replaceChildren(build(showing.signal));
  document.querySelector("[autofocus]")?.focus();
}

function enter(session) {
  show((signal) => shell(session, signal, leave));
}

function leave(reason) {
  endSession();
  storedKey.forget();
  show(() => signIn(reason, enter));
}

async function start() {
  try {
    if (location.search === "?signed-in") {
      history.replaceState(null, "", location.pathname + location.hash);
      await claimSession();
    }
    // /ready lists the mounts only for a caller who may look, so it tells an open gateway without a refusal.
    if (storedKey.get() || (await readiness()).mounts) enter(await read("session"));
    else leave();
  } catch (error) {
    leave(error.message);
  }
}

await start();
events.addEventListener("refused", ({ detail }) => {
  if (!document.querySelector(".sign-in")) leave(`You were signed out. ${detail}`);
});
