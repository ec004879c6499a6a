// The official conformance suite: through the hub to a server of each era, and at the hub's back.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { overHttp, server, started } from "./hubs.js";

const MODERN = "2026-07-28";
const LEGACY = "2025-11-25";

function conformance(...args) {
  return new Promise((resolve) => {
    execFile("node_modules/.bin/conformance", args, { maxBuffer: 1 << 26 }, (failure, stdout, stderr) =>
      resolve({ failure, output: stdout + stderr }),
    );
  });
}

for (const revision of [MODERN, LEGACY]) {
  for (const era of ["modern", "legacy"]) {
    test(`a ${revision} client, through the hub, to a ${era} server`, async (t) => {
      // A legacy server is told a client's roots only on a connection that is the client's own.
      const needsOwn = revision === MODERN && era === "legacy";
      const url = await started(t, process.execPath, ["conformance/server.js", era]);
      const hub = await overHttp(t, server({ url, sharing: needsOwn ? "dedicated" : "shared" }));
      const { failure, output } = await conformance(
        ...["server", "--url", needsOwn ? `${hub}?session=suite` : hub, "--requirements", revision],
        ...(needsOwn ? ["--expected-failures", "conformance/bridged.yaml"] : []),
      );
      assert.equal(failure, null, output);
      t.diagnostic(output.slice(output.lastIndexOf("=== SUMMARY")));
    });
  }
}

const clientScenarios = {
  [MODERN]: [
    "tools_call",
    "request-metadata",
    "sep-2322-client-request-state",
    "http-standard-headers",
    "http-custom-headers",
    "http-invalid-tool-headers",
    "json-schema-ref-no-deref",
  ],
  [LEGACY]: ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"],
};

for (const [revision, scenarios] of Object.entries(clientScenarios)) {
  for (const scenario of scenarios) {
    test(`the hub as a ${revision} client: ${scenario}`, async () => {
      const { failure, output } = await conformance(
        ...["client", "--command", "node conformance/client.js", "--scenario", scenario, "--spec-version", revision],
      );
      assert.equal(failure, null, output);
    });
  }
}
