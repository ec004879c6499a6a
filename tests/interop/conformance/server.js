// Serves `offer.js` over Streamable HTTP, in the one era that its argument names, and prints its URL.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { prompts, read, resources, schemas, template, tools } from "./offer.js";

const isModern = process.argv[2] === "modern";
const IO = "io.modelcontextprotocol/";
const capabilities = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  completions: {},
  logging: {},
};

const listeners = new Set();
const legacyQuestions = new Map();
const modernStates = new Map();

const entries = (named, more) => Object.keys(named).map((name) => ({ name, description: name, ...more?.(name) }));
const needs = (question) => question.method.split("/")[0];

function legacyAsk(send) {
  const put = (question) => {
    const id = randomUUID();
    send({ id, ...question });
    return new Promise((resolve) => legacyQuestions.set(id, resolve));
  };
  return async (questions, { isOptional } = {}) => {
    const replies = await Promise.all(Object.values(questions).map(put));
    const refused = replies.find((reply) => reply.error);
    if (refused && !isOptional) throw refused;
    return replies.map((reply) => reply.result);
  };
}

// The tool runs again from its start in each round, and finds the earlier answers in its state.
function modernAsk({ _meta, inputResponses, requestState }) {
  if (requestState && !modernStates.has(requestState)) throw { error: { code: -32602, message: "Unknown state" } };
  const answers = { ...inputResponses, ...modernStates.get(requestState) };
  return (questions, { isOptional } = {}) => {
    const isPossible = ([, question]) => _meta[`${IO}clientCapabilities`][needs(question)];
    const impossible = Object.entries(questions).find((entry) => !isPossible(entry));
    if (impossible && !isOptional) {
      const data = { requiredCapabilities: { [needs(impossible[1])]: {} } };
      throw { error: { code: -32021, message: "Missing capability", data } };
    }
    const open = Object.entries(questions).filter((entry) => isPossible(entry) && typeof answers[entry[0]] !== "object");
    if (open.length === 0) return Object.keys(questions).map((key) => answers[key]);
    const state = randomUUID();
    modernStates.set(state, answers);
    throw { result: { resultType: "input_required", inputRequests: Object.fromEntries(open), requestState: state } };
  };
}

async function run({ id, method, params }, send) {
  const { _meta = {}, name, uri } = params;
  const { progressToken } = _meta;
  const notify = (topic, params) => send({ method: `notifications/${topic}`, params });
  const io = {
    ask: isModern ? modernAsk(params) : legacyAsk(send),
    log: (data) => (!isModern || _meta[`${IO}logLevel`]) && notify("message", { level: "info", data }),
    progress: (progress, total) => progressToken && notify("progress", { progressToken, progress, total }),
    announce: (list) => listeners.forEach((listener) => listener(`notifications/${list}/list_changed`)),
  };
  const ofModern = {
    "server/discover": () => ({ supportedVersions: ["2026-07-28"], capabilities }),
    "subscriptions/listen": () => {
      const _meta = { [`${IO}subscriptionId`]: id };
      notify("subscriptions/acknowledged", { _meta, notifications: params.notifications });
      listeners.add((method) => send({ method, params: { _meta } }));
      return new Promise(() => {});
    },
  };
  const ofLegacy = {
    initialize: () => ({ protocolVersion: "2025-11-25", capabilities, serverInfo: { name: "fixture", version: "1" } }),
    ...Object.fromEntries(
      ["ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"].map((name) => [name, () => ({})]),
    ),
  };
  const methods = {
    ...(isModern ? ofModern : ofLegacy),
    "tools/list": () => ({ tools: entries(tools, (name) => ({ inputSchema: { type: "object", ...schemas[name] } })) }),
    "tools/call": () => tools[name](params.arguments ?? {}, io),
    "prompts/list": () => ({ prompts: entries(prompts) }),
    "prompts/get": async () => ({
      messages: (await prompts[name](params.arguments ?? {}, io)).map((content) => ({ role: "user", content })),
    }),
    "completion/complete": () => ({ completion: { values: ["paris"] } }),
    "resources/list": () => ({ resources: entries(resources, (uri) => ({ uri })) }),
    "resources/templates/list": () => ({ resourceTemplates: [{ name: "data", uriTemplate: template }] }),
    "resources/read": () => {
      if (!read(uri)) throw { error: { code: isModern ? -32602 : -32002, message: "Not found", data: { uri } } };
      return { contents: [{ uri, ...read(uri) }] };
    },
  };
  if (!methods[method]) throw { error: { code: -32601, message: "Method not found" } };
  return { result: { ...(isModern && { resultType: "complete" }), ...(await methods[method]()) } };
}

const server = createServer(async (request, response) => {
  const open = () => response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
  const send = (message) => response.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
  if (request.method === "GET" && !isModern) {
    open();
    return listeners.add((method) => send({ method }));
  }
  if (request.method !== "POST") return response.writeHead(405).end();
  const message = await json(request);
  if (!message.method || message.id === undefined) {
    legacyQuestions.get(message.id)?.(message);
    return response.writeHead(202).end();
  }
  open();
  const outcome = await run({ params: {}, ...message }, send).catch((thrown) => thrown);
  if (outcome instanceof Error) throw outcome;
  send({ id: message.id, ...(outcome.error ? { error: outcome.error } : outcome) });
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
