// The admin API. The key or session travels as a bearer, never in a cookie, so no other site can make a browser send it.

import { parse, tryParse } from "./json.js";

const API = "/admin/api/";
const KEY = "regleta.key";
const SESSION = "/admin/session";
const SESSION_PREFIX = "rgt_console_";
const READ_SECONDS = 60;

/** Tells of `changed`, after each change, and `refused`, when the key no longer makes an admin. */
export const events = new EventTarget();

export const storedKey = {
  get: () => sessionStorage.getItem(KEY),
  set: (key) => sessionStorage.setItem(KEY, key),
  forget: () => sessionStorage.removeItem(KEY),
};

export async function read(path, query, signal) {
  return parse(await (await send(address(path, query), { signal: bounded(signal) })).text());
}

export async function readFile(path, query) {
  return (await send(address(path, query))).blob();
}

export async function change(path, body, { method = "POST", signal } = {}) {
  try {
    const headers = { "Content-Type": "application/json" };
    return parse(await (await send(API + path, { method, headers, signal, body: JSON.stringify(body) })).text());
  } finally {
    // Also after a failure, which often means that someone else was first.
    events.dispatchEvent(new Event("changed"));
  }
}

export async function readiness(signal) {
  const response = await reach("/ready", { signal: bounded(signal) });
  const answer = tryParse(await response.clone().text());
  // A gateway that is not ready says why with a 503.
  if (answer?.status) return answer;
  throw await failureOf(response);
}

export async function hasProvider() {
  return (await (await reach("/admin/console/sign-in.json", { signal: bounded() })).json()).provider;
}

/** Back from the company's provider: trades the cookie that it left for this tab's session. */
export async function claimSession() {
  const response = await reach(SESSION, { method: "POST", signal: bounded() });
  if (!response.ok) throw await failureOf(response);
  storedKey.set((await response.json()).token);
}

/** Ends a session at the gateway too. If that cannot be reached, the session expires by itself. */
export async function endSession() {
  if (storedKey.get()?.startsWith(SESSION_PREFIX)) await reach(SESSION, { method: "DELETE", keepalive: true }).catch(() => {});
}

function address(path, query = {}) {
  return `${API}${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
}

function bounded(signal) {
  return AbortSignal.any([signal, AbortSignal.timeout(READ_SECONDS * 1000)].filter(Boolean));
}

async function send(url, options = {}) {
  const response = await reach(url, options);
  if (response.ok) return response;
  const failure = await failureOf(response);
  // An admin may be forbidden a change, such as approving their own call, but never a listing.
  if (response.status === 401 || (response.status === 403 && !options.method)) {
    events.dispatchEvent(new CustomEvent("refused", { detail: failure.message }));
  }
  throw failure;
}

async function reach(url, options) {
  const key = storedKey.get();
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  try {
    return await fetch(url, { ...options, headers, cache: "no-store" });
  } catch (cause) {
    throw new Error("The gateway does not answer. Check that it is running and can be reached.", { cause });
  }
}

async function failureOf(response) {
  const message = tryParse(await response.text())?.error?.message;
  // The gateway's advice on headers is for programs.
  const forPeople = message?.replace(/ Send it as .*?'\./, "");
  return new Error(forPeople ?? `The answer was HTTP ${response.status}. Look at the gateway's log, or its proxy's.`);
}
