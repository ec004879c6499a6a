// Counts o200k tokens with a tokenizer that shares no code with the hub's. As a command, it counts stdin.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { getEncoding } from "js-tiktoken";

const encoding = getEncoding("o200k_base");

export const countTokens = (text) => encoding.encode(text, [], []).length;

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  console.log(countTokens(readFileSync(0, "utf8")));
}
