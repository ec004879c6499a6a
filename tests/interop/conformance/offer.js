// The tools, prompts and resources that the conformance suite asks a server for, in either era.
import { setTimeout as sleep } from "node:timers/promises";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const image = { type: "image", mimeType: "image/png", data: PNG };
const text = (words) => ({ type: "text", text: words });
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded." } });
const says = (value) => ({ content: [text(JSON.stringify(value))] });

const form = (properties) => ({
  method: "elicitation/create",
  params: { message: "Please fill this in.", requestedSchema: { type: "object", properties } },
});
const name = form({ name: { type: "string" } });
const sample = (prompt = "Say hello.") => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 },
});
const roots = { method: "roots/list", params: {} };
const asking = (questions) => async (_, io) => says(await io.ask(questions));
const titled = ["a", "b"].map((value) => ({ const: value, title: value.toUpperCase() }));

async function inSteps(step) {
  for (const index of [0, 1, 2]) {
    step(index);
    await sleep(50);
  }
  return says("done");
}

const logging = (_, io) => inSteps((index) => io.log(`Step ${index}`));

const growing = (entries, list) => (_, io) => {
  entries[`added_${Object.keys(entries).length}`] = Object.values(entries)[0];
  io.announce(list);
  return says("changed");
};

export const prompts = {
  test_simple_prompt: () => [text("A simple prompt.")],
  test_prompt_with_arguments: ({ arg1, arg2 }) => [text(`arg1='${arg1}', arg2='${arg2}'`)],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [embedded(resourceUri), text("Read this.")],
  test_prompt_with_image: () => [image, text("Look at this.")],
  test_input_required_result_prompt: async (_, io) => [text(JSON.stringify(await io.ask({ user_context: name })))],
};

export const tools = {
  test_simple_text: () => says("simple"),
  test_custom_headers: says,
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: "audio", mimeType: "audio/wav", data: "UklGRg==" }] }),
  test_embedded_resource: () => ({ content: [embedded("test://embedded-resource")] }),
  test_multiple_content_types: () => ({ content: [text("Several:"), image, embedded("test://mixed")] }),
  test_error_handling: () => ({ ...says("This always fails."), isError: true }),
  test_tool_with_progress: (_, io) => inSteps((index) => io.progress(50 * index, 100)),
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_sampling: async ({ prompt }, io) => says(await io.ask({ reply: sample(prompt) })),
  test_elicitation: asking({ user_name: name }),
  test_streaming_elicitation: asking({ user_name: name }),
  test_missing_capability: asking({ reply: sample() }),
  test_elicitation_sep1034_defaults: asking({
    defaults: form({
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  }),
  test_elicitation_sep1330_enums: asking({
    enums: form({
      untitledSingle: { type: "string", enum: ["a", "b"] },
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { type: "string", enum: ["a", "b"], enumNames: ["A", "B"] },
      untitledMulti: { type: "array", items: { type: "string", enum: ["a", "b"] } },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
  }),
  test_input_required_result_elicitation: asking({ user_name: name }),
  test_input_required_result_sampling: asking({ capital_question: sample() }),
  test_input_required_result_list_roots: asking({ client_roots: roots }),
  test_input_required_result_request_state: async (_, io) => says(["state-ok", await io.ask({ confirm: name })]),
  test_input_required_result_tampered_state: asking({ confirm: name }),
  test_input_required_result_multiple_inputs: asking({ user_name: name, greeting: sample(), client_roots: roots }),
  test_input_required_result_multi_round: async (_, io) =>
    says([await io.ask({ step1: name }), await io.ask({ step2: name })]),
  test_input_required_result_capabilities: async (_, io) =>
    says(await io.ask({ user_name: name, greeting: sample() }, { isOptional: true })),
};
tools.test_trigger_tool_change = growing(tools, "tools");
tools.test_trigger_prompt_change = growing(prompts, "prompts");

export const schemas = {
  test_custom_headers: { properties: { region: { type: "string", "x-mcp-header": "Region" } } },
};

export const resources = {
  "test://static-text": { mimeType: "text/plain", text: "Static text." },
  "test://static-binary": { mimeType: "image/png", blob: PNG },
  "test://watched-resource": { mimeType: "text/plain", text: "Watched." },
};

export const template = "test://template/{id}/data";

export function read(uri) {
  const [, id] = uri.match(/^test:\/\/template\/(.+)\/data$/) ?? [];
  return id ? { mimeType: "application/json", text: JSON.stringify({ id }) } : resources[uri];
}
