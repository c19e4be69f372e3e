// Runs the conformance suite's command line, on Node 20 too.
//
// The suite imports `globSync` from `fs`, which arrived in Node 22, for a subcommand that is not used here.

import fs from "node:fs";
import { register } from "node:module";

if (!("globSync" in fs)) {
  register("./fs-hook.js", import.meta.url);
}
const suite = "@modelcontextprotocol/conformance/dist/index.js";
await import(suite);
