// The suite's client under test: a hub in front of the scenario's server, with all it offers used.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { overStdio, server } from "../hubs.js";

const client = new Client(
  { name: "conformance", version: "1" },
  { capabilities: { elicitation: { form: { applyDefaults: true } } } },
);
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: {} }));
await client.connect(overStdio(server({ url: process.argv.at(-1) })));

const examples = { number: 1, integer: 1, boolean: true, string: "text" };
const { toolCalls } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const { tools } = await client.listTools();
const calls = tools
  .filter(({ name }) => !name.startsWith("scp_"))
  .map(({ name, inputSchema: { required = [], properties } }) => ({
    name,
    arguments: Object.fromEntries(required.map((key) => [key, examples[properties[key].type]])),
  }));
// Some scenarios list a tool that they don't serve. The suite's own checks judge the rest.
await Promise.allSettled((toolCalls ?? calls).map((call) => client.callTool(call)));
for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name });
for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri });
await client.close();
