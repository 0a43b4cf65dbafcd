import { events } from "./api.js";

const SLOW_SECONDS = 5;

/**
 * Calls `load` now, and gives a function that calls it again. With `seconds` it also repeats, while the tab
 * is visible, and after each change. A load cancels the one before, so a late answer never wins.
 * `slow` is called while an answer is overdue.
 */
export function poll({ signal, seconds, load, loaded, failed, slow }) {
  let latest;
  let timer;

  async function refresh() {
    clearTimeout(timer);
    latest?.abort();
    latest = new AbortController();
    const attempt = AbortSignal.any([signal, latest.signal]);
    const overdue = setTimeout(() => attempt.aborted || slow?.(), SLOW_SECONDS * 1000);
    try {
      const data = await load(attempt);
      if (!attempt.aborted) loaded(data);
    } catch (error) {
      if (!attempt.aborted) failed(error);
    }
    clearTimeout(overdue);
    if (seconds && !attempt.aborted) timer = setTimeout(refreshIfSeen, seconds * 1000);
  }

  function refreshIfSeen() {
    if (!document.hidden && !signal.aborted) refresh();
  }

  if (seconds) {
    document.addEventListener("visibilitychange", refreshIfSeen, { signal });
    events.addEventListener("changed", refreshIfSeen, { signal });
  }
  refresh();
  return refresh;
}
