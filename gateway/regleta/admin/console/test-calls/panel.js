// One tool, resource or prompt: what it says of itself, and a form that tries it.

import { change } from "../core/api.js";
import { h, nodes } from "../core/dom.js";
import { badge, disclosure, notice } from "../widgets/blocks.js";
import { forAdmins, submitting } from "../widgets/controls.js";
import { jsonBlock, speltOut } from "../widgets/text.js";
import { argumentsEditor } from "./editor.js";
import { partsReader } from "./parts.js";
import { outcome } from "./results.js";
import { expand, variablesOf } from "./uri-template.js";

const RUNNING = "Running… Leaving this page cancels it. If it needs approval, give that in Approvals and send it again.";

// For each kind: its verb, the schema of its form, and the request that the form's values make.
const TEST_CALLS = {
  tools: (tool) => ({
    verb: "Call",
    schema: tool.inputSchema,
    request: (values) => ({ method: "tools/call", name: tool.name, arguments: values }),
  }),
  resources: ({ uri, uriTemplate }) => ({
    verb: "Read",
    schema: schemaOfTexts(uri ? [] : variablesOf(uriTemplate)),
    request: (values) => ({ method: "resources/read", name: uri ?? expand(uriTemplate, values) }),
  }),
  prompts: (prompt) => ({
    verb: "Get",
    schema: schemaOfTexts(prompt.arguments ?? []),
    request: (values) => ({ method: "prompts/get", name: prompt.name, arguments: values }),
  }),
};

export function testCallPanel({ kind, id, item, agent, preview, session, signal }) {
  const { mount, guard = [], needs_account: needsAccount, ...definition } = item;
  const { readOnlyHint, destructiveHint } = item.annotations ?? {};
  return h("div.padded.stack", {},
    h("div.row", {},
      h("h2", {}, h("code", {}, speltOut(id))),
      badge(mount),
      readOnlyHint ? badge("says it only reads") : destructiveHint && badge("may destroy data", "warn"),
    ),
    guard.length ? h("ul", { "aria-label": "Guard" }, guard.map((note) => h("li", {}, speltOut(note)))) : null,
    item.description ? h("p.prose", {}, speltOut(item.description)) : null,
    needsAccount && accountNotice(mount, session),
    disclosure("Definition", jsonBlock(definition)),
    preview
      ? h("p.muted", {}, "A test call is made as an agent, never in a person's name. Clear the person and the group to try it.")
      : testCallForm(TEST_CALLS[kind](item), { agent, session, signal }, kind === "tools"),
  );
}

function accountNotice(mount, session) {
  const link = h("a", { href: `/account/connect/${encodeURIComponent(mount)}`, target: "_blank" }, "Connect your own account");
  return notice("info", `Each person reaches ${mount} with their own account.`,
    "This tool stands in for its tools until they connect one. ", link, `, then view as ${session.agent} to try them.`);
}

function testCallForm({ verb, schema, request }, { agent, session, signal }, takesAnyJson) {
  const editor = argumentsEditor(schema);
  const submit = h("button.primary", forAdmins(session), `${verb} as ${agent || session.agent}`);
  const reader = h("div");
  const answer = h("div");
  const result = h("section.stack.test-call", { "aria-label": "Result" }, reader, answer);
  let latest;

  async function run() {
    const values = editor.values();
    if (!values) return;
    reader.replaceChildren();
    await send(request(values), (given) => reader.replaceChildren(...nodes([partsReader(given, send)])));
  }

  async function send(wanted, onResult) {
    latest = wanted;
    show(h("p.muted", {}, RUNNING));
    try {
      const trial = await change("trials", { ...wanted, agent: agent || undefined }, { signal });
      if (latest !== wanted) return;
      onResult?.(trial.result);
      show(outcome(trial));
    } catch (error) {
      if (latest === wanted) show(notice("bad", "The test call gave no result.", error.message));
    }
  }

  function show(content) {
    answer.replaceChildren(content);
    result.scrollIntoView({ block: "nearest" });
  }

  function onkeydown({ key, ctrlKey, metaKey }) {
    if (key === "Enter" && (ctrlKey || metaKey)) submit.click();
  }

  const warning = session.admin ? "This is a real call, and goes into the audit." : "Sign in to try it.";
  return [
    h("form.stack", { onsubmit: submitting(submit, run), onkeydown, novalidate: true },
      editor.node,
      h("div.row", {}, submit, takesAnyJson && editor.toggle, h("small", {}, warning)),
    ),
    result,
  ];
}

function schemaOfTexts(parameters) {
  return {
    properties: Object.fromEntries(parameters.map(({ name, description }) => [name, { type: "string", description }])),
    required: parameters.filter(({ required }) => required).map(({ name }) => name),
  };
}
