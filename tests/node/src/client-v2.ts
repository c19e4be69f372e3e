// Carries out a plan with version 2 of the official TypeScript SDK, in either era.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { carryOut, plan, sampled } from "./plan.js";

const client = new Client(
  { name: "typescript-v2", version: "1" },
  { capabilities: { sampling: {} }, versionNegotiation: { mode: plan.modern ? "auto" : "legacy" } },
);
client.setRequestHandler("sampling/createMessage", () => sampled);
await client.connect(
  "url" in plan
    ? new StreamableHTTPClientTransport(new URL(plan.url))
    : new StdioClientTransport({ command: plan.command[0], args: plan.command.slice(1) }),
);
await carryOut(client, client.getNegotiatedProtocolVersion());
