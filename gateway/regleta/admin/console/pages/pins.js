import { change, read } from "../core/api.js";
import { h } from "../core/dom.js";
import { empty, pageHead, stateBadge, when } from "../widgets/blocks.js";
import { action, forAdmins } from "../widgets/controls.js";
import { difference } from "../widgets/difference.js";
import { paged } from "../widgets/paged.js";
import { toast } from "../widgets/toasts.js";

export function pins({ session, signal }) {
  const draw = (items) => (items.length ? items.map((pin) => withheld(pin, session)) : nothingWithheld());
  return [
    pageHead("Pins", "Tools that are new or changed since their mount was pinned. No agent sees one until you accept it."),
    paged({ signal, seconds: 5, request: () => ["pins", {}], draw }).node,
  ];
}

function nothingWithheld() {
  return h("div.card", {}, empty("pins", "No tool is withheld",
    "Set ", h("code", {}, "pin = true"), " on a mount, and any change to its tools waits here.",
  ));
}

function withheld(pin, session) {
  // The digest is in the key, so a tool that changes again gets a new card, and its button loses the focus.
  return h("article.card", { "data-key": `${pin.name} ${pin.digest}`, "aria-label": pin.name },
    h("div.card-head", {},
      h("div.row", {}, h("h2", {}, h("code", {}, pin.name)), stateBadge(pin.change)),
      h("small", {}, `${pin.mount} · seen `, when(pin.seen_at)),
    ),
    difference(pin),
    h("div.card-foot", {},
      h("small", {}, "Digest ", h("code", {}, pin.digest)),
      action("Accept", () => accept(pin), { class: "primary", ...forAdmins(session) }),
    ),
  );
}

async function accept({ name, mount, digest }) {
  await change(`pins/${encodeURIComponent(name)}/accept`, { digest });
  // It is accepted even if the mount's state cannot be read.
  const mounts = await read("mounts", { limit: 1000 }).catch(() => null);
  const state = mounts?.items.find((each) => each.name === mount)?.state;
  if (!state) return `Accepted ${name}.`;
  if (state === "ready") return `Accepted ${name}. Agents can use it now.`;
  toast("warn", `Accepted ${name}. Agents cannot use it until ${mount} is ready: its state is ${state}.`, [mount]);
  return null;
}
