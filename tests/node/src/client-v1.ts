// Carries out a plan with version 1 of the official TypeScript SDK, which has only the legacy era.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { CreateMessageRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { carryOut, plan, sampled } from "./plan.js";

const transport: Transport =
  "url" in plan
    ? new StreamableHTTPClientTransport(new URL(plan.url))
    : new StdioClientTransport({ command: plan.command[0], args: plan.command.slice(1) });

// This client tells the revision that it settled on to nobody but its transport.
let revision: string | undefined;
const tellTransport = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (settled: string): void => {
  revision = settled;
  tellTransport?.(settled);
};

const client = new Client({ name: "typescript-v1", version: "1" }, { capabilities: { sampling: {} } });
client.setRequestHandler(CreateMessageRequestSchema, () => sampled);
await client.connect(transport);
await carryOut(client, revision);
