// The reference server gives the same answers through the hub as directly, on each transport.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { createServer as createTlsServer } from "node:tls";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";
import { overHttp, overStdio, server } from "./hubs.js";

const command = join(import.meta.dirname, "node_modules/.bin/mcp-server-everything");

const toolArguments = {
  echo: { message: "hello" },
  "get-annotated-message": { messageType: "error", includeImage: true },
  "get-structured-content": { location: "Chicago" },
  "get-sum": { a: 1, b: 2.5 },
  "gzip-file-as-resource": { name: "a.gz", data: "data:text/plain,hello" },
  "trigger-long-running-operation": { duration: 0.2, steps: 2 },
  "trigger-sampling-request": { prompt: "hello" },
  "trigger-url-elicitation": { url: "https://example.com/", elicitationId: "one" },
};
const promptArguments = {
  "args-prompt": { city: "Oslo" },
  "completable-prompt": { department: "Engineering", name: "Alice" },
  "resource-prompt": { resourceType: "Text", resourceId: "1" },
};

async function connected(t, transport, capabilities) {
  const client = new Client({ name: "interop", version: "1" }, { capabilities });
  const content = { type: "text", text: "sampled" };
  client.setRequestHandler(types.CreateMessageRequestSchema, () => ({ role: "assistant", model: "none", content }));
  client.setRequestHandler(types.ElicitRequestSchema, () => ({ action: "accept", content: { name: "Name" } }));
  if (capabilities.roots) client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///r" }] }));
  await client.connect(transport);
  t.after(() => client.close());
  return client;
}

// Returns every answer, without what differs from run to run: times, session ids and variables.
async function transcript(client) {
  const by = (key, entries) => entries.toSorted((a, b) => (a[key] < b[key] ? -1 : 1));
  const isServed = ({ name, execution }) => !name.startsWith("scp_") && execution?.taskSupport !== "required";
  const tools = by("name", (await client.listTools()).tools.filter(isServed));
  const answers = { tools };
  for (const { name } of tools) {
    const result = await client.callTool({ name, arguments: toolArguments[name] ?? {} });
    assert.ok(!result.isError, JSON.stringify(result));
    answers[name] = name === "get-env" ? Object.hasOwn(JSON.parse(result.content[0].text), "PATH") : result;
  }
  answers.prompts = by("name", (await client.listPrompts()).prompts);
  for (const { name } of answers.prompts) answers[name] = await client.getPrompt({ name, arguments: promptArguments[name] });
  answers.resources = by("uri", (await client.listResources()).resources);
  answers.templates = by("uriTemplate", (await client.listResourceTemplates()).resourceTemplates);
  const expanded = answers.templates.map(({ uriTemplate }) => uriTemplate.replace(/\{.*\}/, "1"));
  for (const uri of [...answers.resources.map(({ uri }) => uri), ...expanded]) answers[uri] = await client.readResource({ uri });
  answers.completions = [
    await client.complete({ ref: { type: "ref/prompt", name: "completable-prompt" }, argument: { name: "department", value: "S" } }),
    await client.complete({ ref: { type: "ref/resource", uri: answers.templates[0].uriTemplate }, argument: { name: "resourceId", value: "1" } }),
  ];
  const steady = (text) => text.replace(/\d+:\d+:\d+/g, "TIME").replace(/[0-9a-f-]{36}/g, "ID");
  const decoded = (key, value) => (key === "blob" ? atob(value) : value);
  return JSON.parse(steady(JSON.stringify(answers, decoded)));
}

async function listening(listener) {
  await once(listener.listen(0, "127.0.0.1"), "listening");
  return listener.address().port;
}

async function served(t, transport) {
  const probe = createServer();
  const port = await listening(probe);
  probe.close();
  const child = spawn(command, [transport], { env: { ...process.env, PORT: port }, stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => child.kill("SIGKILL"));
  await new Promise((resolve) => child.stderr.on("data", (data) => String(data).includes(port) && resolve()));
  return `http://127.0.0.1:${port}`;
}

// Each client gets a server of its own, since some of its state is the whole process's. Each URL is
// given with the wrong kind of HTTP.
const transports = {
  stdio: () => [{ command }, new StdioClientTransport({ command, stderr: "ignore" })],
  "Streamable HTTP": async (t) => {
    const url = async () => `${await served(t, "streamableHttp")}/mcp`;
    return [{ url: await url(), transport: "sse" }, new StreamableHTTPClientTransport(new URL(await url()))];
  },
  "HTTP+SSE": async (t) => {
    const url = async () => `${await served(t, "sse")}/sse`;
    return [{ url: await url(), transport: "streamable_http" }, new SSEClientTransport(new URL(await url()))];
  },
};

const input = { sampling: {}, elicitation: { form: {}, url: {} } };
const hubs = {
  "a shared hub": async (t, config) => [new StreamableHTTPClientTransport(new URL(`${await overHttp(t, config)}?max-tokens=off`)), input],
  "a hub on stdio": (_, config) => [overStdio(config, { SCP_MCP_MAX_TOKENS: "off" }), { ...input, roots: { listChanged: true } }],
};

for (const [transport, start] of Object.entries(transports)) {
  for (const [hub, through] of Object.entries(hubs)) {
    test(`${transport}, through ${hub}`, async (t) => {
      const [keys, direct] = await start(t);
      const [relayed, capabilities] = await through(t, server(keys));
      const clients = [await connected(t, direct, capabilities), await connected(t, relayed, capabilities)];
      const [expected, actual] = await Promise.all(clients.map(transcript));
      assert.ok(expected.tools.length >= 15);
      assert.deepEqual(actual, expected);
      assert.ok(clients[1].getInstructions().includes(clients[0].getInstructions().trim()));
    });
  }
}

test("TLS is verified", async (t) => {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(process.env.WORK, name));
  const subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...subject], { stdio: "ignore" });
  const { port } = new URL(await served(t, "streamableHttp"));
  const front = createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
    const back = connect(port, "127.0.0.1");
    for (const end of [socket, back]) end.on("error", () => [socket, back].forEach((one) => one.destroy()));
    socket.pipe(back).pipe(socket);
  }).unref();
  const config = server({ url: `https://127.0.0.1:${await listening(front)}/mcp` });
  const hasEcho = async (env) => {
    const { tools } = await (await connected(t, overStdio(config, env), input)).listTools();
    return tools.some(({ name }) => name === "echo");
  };
  assert.deepEqual([await hasEcho({ SSL_CERT_FILE: cert }), await hasEcho({})], [true, false]);
});
