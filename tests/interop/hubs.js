// Starts hubs and servers for the suites. `run` sets SCP_HUB to the binary, and WORK to a folder.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const { SCP_HUB: hub, WORK: work } = process.env;

// A config in which one server's tools keep their names.
export function server(keys) {
  const lines = Object.entries({ name: "it", name_prefix: "", ...keys });
  return ["[[servers]]", ...lines.map(([key, value]) => `${key} = ${JSON.stringify(value)}`)].join("\n");
}

const quiet = { RUST_LOG: "error", HF_HUB_OFFLINE: "1" };

function saved(config) {
  const path = join(work, `${randomUUID()}.toml`);
  writeFileSync(path, `hub.startup_wait_secs = 60\nhub.defaults.exposure.mode = "all"\n${config}\n`);
  return path;
}

export function overStdio(config, env = {}) {
  return new StdioClientTransport({ command: hub, args: ["stdio"], env: { ...quiet, ...env, SCP_CONFIG: saved(config) } });
}

// Runs a program until the test ends, and returns the first URL that it prints.
export async function started(t, command, args, env = {}) {
  const child = spawn(command, args, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill());
  for await (const line of createInterface(child.stdout)) return line.match(/http\S+/)[0];
  throw new Error(`${command} ended without printing a URL`);
}

export function overHttp(t, config, env = {}) {
  const args = ["--config", saved(config), "--port", "0", "--admin-port", "0"];
  return started(t, hub, args, { ...quiet, ...env });
}
