import { readiness } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { link, remember } from "../core/routes.js";
import { card, notice, pageHead } from "../widgets/blocks.js";
import { action, filters, forAdmins, labelled, select } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { activity, SPANS } from "./activity.js";
import { loadMounts, mountList, reload } from "./mounts.js";

export function overview({ session, params, signal }) {
  const asked = params.span || params.since || "1h";
  const isOffered = SPANS.some(([span]) => span === asked);
  const unoffered = !isOffered && notice("warn", `The overview has no period “${asked}”.`, "It shows the last hour.");
  const period = filters(applyFilters, labelled("Period", select(SPANS, isOffered ? asked : "1h", { name: "span" })));
  const traffic = activity({ signal, params, span: () => period.values().span, onChange: applyFilters });
  const health = live({ signal, seconds: 3, load: readiness, draw: verdict });
  const mounts = live({ signal, seconds: 3, load: loadMounts, draw: (items) => mountList(items, session) });

  function applyFilters() {
    remember("overview", { ...period.values(), ...traffic.values() });
    if (unoffered) unoffered.remove();
    traffic.restart();
  }

  return [
    pageHead("Overview", "What is mounted, what is broken and who is calling.", period.node),
    ...(unoffered ? [unoffered] : []),
    health.node,
    traffic.totals,
    h("div.overview", {},
      card("Mounts", action("Reload config", reload, { class: "small", ...forAdmins(session) }), mounts.node),
      traffic.callers,
    ),
    traffic.charts,
  ];
}

function verdict({ status, store, redis, config, required, mounts = [] }, isStale) {
  const named = (state) => mounts.filter((mount) => mount.state === state).map((mount) => mount.name);
  const [failed, starting, ready] = ["failed", "starting", "ready"].map(named);
  const troubles = [
    status === "stopping" && notice("warn", "The gateway is stopping."),
    store?.error && notice("bad", "The store cannot be used.", store.error,
      " Check its disk or database. Until then the audit waits in memory, and changes may fail.",
    ),
    redis?.error && notice("bad", "Redis cannot be used.", redis.error),
    config?.error && notice("bad", "This process serves an old config.", config.error,
      " Fix that and reload. Until then it refuses whatever the others have taken away.",
    ),
    required?.error && notice("bad", "Every call is refused.", required.error),
    failed.length > 0 && notice("bad", `${plural(failed.length, "mount")} failed: ${failed.join(", ")}.`,
      "Open one below to see why. Then restart it, or fix the config and reload.",
    ),
    starting.length > 0 && notice("warn", `Still starting: ${starting.join(", ")}.`),
  ].filter(Boolean);
  if (troubles.length || !ready.length || isStale) return troubles;
  return notice("good", "Every mount is ready.", h("a", { href: link("catalogue") }, "See what they offer"));
}
