// Gives the conformance suite, and only it, an `fs` that has a `globSync` to import.

import type { ResolveHook } from "node:module";

const fsWithGlob = `
  export * from "node:fs";
  export { default } from "node:fs";
  export function globSync() { throw new Error("fs.globSync needs Node 22"); }
`;

export const resolve: ResolveHook = (specifier, context, next) =>
  specifier === "fs" && context.parentURL?.includes("/@modelcontextprotocol/conformance/")
    ? { url: `data:text/javascript,${encodeURIComponent(fsWithGlob)}`, shortCircuit: true }
    : next(specifier, context);
