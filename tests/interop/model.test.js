// The real embedding model, which the hub downloads into the build's folder on the first run.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { overStdio, server } from "./hubs.js";

const command = join(import.meta.dirname, "node_modules/.bin/mcp-server-filesystem");

async function connected(t, engine) {
  const config = [
    `tool_index.engine = "${engine}"`,
    `filter.relevance_engine = "${engine}"`,
    `filter.embedding.cache_path = ${JSON.stringify(process.env.MODEL_CACHE)}`,
    server({ command, args: [process.env.WORK] }),
  ];
  const client = new Client({ name: "interop", version: "1" });
  await client.connect(overStdio(config.join("\n"), { ...process.env, HF_HUB_OFFLINE: "" }));
  t.after(() => client.close());
  return async (args) => (await client.callTool({ name: "tool_tool", arguments: args })).content[0].text;
}

// Keywords serve until the model has loaded. The test's own timeout ends the wait.
async function eventually(t, holds) {
  while (!(await holds())) await sleep(200, undefined, { signal: t.signal });
}

test("a tool is found by a query that shares no word with it", async (t) => {
  const search = { mode: "list", query: "relocate document" };
  assert.match(await (await connected(t, "bm25"))(search), /^\[No tools found/);
  const ask = await connected(t, "embedding");
  await eventually(t, async () => (await ask(search)).startsWith("move_file("));
});

test("a view holds an answer that shares no word with its intent", async (t) => {
  const path = join(process.env.WORK, "notes.txt");
  const things = ["tables", "windows", "letters", "gardens", "bridges", "pencils", "rivers", "candles"];
  const lines = Array.from({ length: 512 }, (_, n) => `We counted ${things[n % 8]}, ${things[(n >> 3) % 8]} and ${things[n >> 6]}.`);
  writeFileSync(path, lines.toSpliced(300, 0, "The physician prescribed antibiotics.").join("\n"));
  const read = { mode: "call", tool_name: "read_text_file", tool_args: { path }, intent: "doctor medicine", max_tokens: 250 };
  assert.doesNotMatch(await (await connected(t, "bm25"))(read), /antibiotics/);
  const ask = await connected(t, "embedding");
  await eventually(t, async () => (await ask(read)).includes("antibiotics"));
});
