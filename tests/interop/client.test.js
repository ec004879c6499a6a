// The official TypeScript client, through the hub, to real servers. `run` sets the environment.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { WebSocketClientTransport } from "@modelcontextprotocol/sdk/client/websocket.js";
import { countTokens } from "./tokens.js";

const { SCP_ADDRESS: address, SAMPLE: path } = process.env;
const original = readFileSync(path);

const transports = {
  POST: (url) => new StreamableHTTPClientTransport(new URL(url)),
  SSE: (url) => new SSEClientTransport(new URL(url)),
  WebSocket: (url) => new WebSocketClientTransport(new URL(url.replace("http", "ws"))),
};

// Listing first makes the client check each result against its tool's output schema.
async function withClient(transport, use) {
  const client = new Client({ name: "interop", version: "1" });
  const errors = [];
  client.onerror = (error) => errors.push(error);
  await client.connect(transport);
  try {
    await use(client, (await client.listTools()).tools);
    assert.deepEqual(errors, []);
  } finally {
    await client.close();
  }
}

function shown(result) {
  assert.ok(!result.isError, JSON.stringify(result));
  assert.equal(result.structuredContent, undefined);
  return result.content.map((block) => block.text).join("\n");
}

test("the sample is over 30,000 tokens", () => {
  assert.ok(countTokens(original.toString()) > 30_000);
});

for (const [name, connect] of Object.entries(transports)) {
  test(`${name}: a view holds the answer, and its pages join to the file`, () =>
    withClient(connect(address), async (client) => {
      const _scp = { intent: "How often is the signing key rotated?" };
      const view = await client.callTool({ name: "fs__read_text_file", arguments: { path, _scp } });
      assert.match(shown(view), /every 45 days/);
      assert.ok(countTokens(shown(view)) <= 4000);

      const { request_id } = view._meta["scp/result"];
      let joined = "";
      for (let offset = 0; offset !== undefined; ) {
        const page = await client.callTool({ name: "scp_get_more", arguments: { request_id, offset } });
        const text = shown(page);
        assert.ok(countTokens(text) <= 4000);
        joined += text.slice(text.indexOf("\n") + 1);
        offset = page._meta["scp/result"].next_offset;
      }
      assert.ok(Buffer.from(joined).equals(original));
    }));

  test(`${name}: filters in the URL hide a tool and lift the budget`, () =>
    withClient(connect(`${address}?max-tokens=off&tool-visibility-deny=fs__write*`), async (client, tools) => {
      assert.ok(tools.find((tool) => tool.name === "fs__read_text_file").outputSchema);
      const whole = await client.callTool({ name: "fs__read_text_file", arguments: { path } });
      assert.equal(whole.structuredContent.content, original.toString());
      await assert.rejects(client.callTool({ name: "fs__write_file" }), /Unknown tool: fs__write_file/);
    }));

  test(`${name}: a modern server's progress and result arrive`, () =>
    withClient(connect(address), async (client) => {
      const progress = [];
      const onprogress = (report) => progress.push(report.progress);
      const result = await client.callTool({ name: "py__revision" }, undefined, { onprogress });
      assert.equal(result.content[0].text, "2026-07-28");
      assert.deepEqual(progress, [1]);
    }));
}
