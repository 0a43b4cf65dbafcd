// One tool, resource or prompt: what it says of itself, and a form that tries it.

import { change } from "../core/api.js";
import { h } from "../core/dom.js";
import { badge, disclosure, notice } from "../widgets/blocks.js";
import { forAdmins, submitting } from "../widgets/controls.js";
import { jsonBlock, speltOut } from "../widgets/text.js";
import { argumentsEditor } from "./editor.js";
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
  const { mount, guard = [], ...definition } = item;
  const { readOnlyHint, destructiveHint } = item.annotations ?? {};
  return h("div.padded.stack", {},
    h("div.row", {},
      h("h2", {}, h("code", {}, speltOut(id))),
      badge(mount),
      readOnlyHint ? badge("says it only reads") : destructiveHint && badge("may destroy data", "warn"),
    ),
    guard.length ? h("ul", { "aria-label": "Guard" }, guard.map((note) => h("li", {}, speltOut(note)))) : null,
    item.description ? h("p.prose", {}, speltOut(item.description)) : null,
    disclosure("Definition", jsonBlock(definition)),
    preview
      ? h("p.muted", {}, "A test call is made as an agent, never in a person's name. Clear the person and the group to try it.")
      : testCallForm(TEST_CALLS[kind](item), { agent, session, signal }, kind === "tools"),
  );
}

function testCallForm({ verb, schema, request }, { agent, session, signal }, takesAnyJson) {
  const editor = argumentsEditor(schema);
  const submit = h("button.primary", forAdmins(session), `${verb} as ${agent || session.agent}`);
  const result = h("section.stack", { "aria-label": "Result" });

  async function run() {
    const values = editor.values();
    if (!values) return;
    result.replaceChildren(h("p.muted", {}, RUNNING));
    try {
      result.replaceChildren(outcome(await change("trials", { ...request(values), agent: agent || undefined }, { signal })));
    } catch (error) {
      result.replaceChildren(notice("bad", "The test call gave no result.", error.message));
    }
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
