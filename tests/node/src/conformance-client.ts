// The client that the conformance suite tests: Reeve, between the suite's server and the agent and the person here.
//
// The agent speaks plain JSON-RPC to `reeve mcp`, so that no SDK does Reeve's work. When an error names a command,
// the person runs it and opens the address that it prints.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";

type Json = Record<string, unknown>;
interface Message {
  id?: number;
  method?: string;
  params?: Json;
  result?: Json;
  error?: Json;
}
interface Context {
  client_id?: string;
  client_secret?: string;
  private_key_pem?: string;
  toolCalls?: Json[];
}
interface Schema {
  properties?: Record<string, { default?: unknown }>;
}

const MAX_LOGINS = 3;
const url = process.argv.at(-1) ?? "";
const reeve = process.env.REEVE ?? "";
const scenario = process.env.MCP_CONFORMANCE_SCENARIO ?? "";
const revision = process.env.MCP_CONFORMANCE_PROTOCOL_VERSION ?? "";
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}") as Context;
const isModern = revision >= "2026";
const folder = mkdtempSync("client-");
const env = {
  ...process.env,
  PATH: `${dirname(reeve)}:${process.env.PATH ?? ""}`,
  REEVE_STATE_DIR: join(folder, "state"),
};

/** What an operator who was given this scenario's client would write. */
async function oauth(): Promise<Json> {
  if (context.client_id === undefined) {
    return { client_metadata: "https://conformance-test.local/client-metadata.json" };
  }
  // The suite does not say where it registered the client.
  const metadata = await fetch(new URL("/.well-known/oauth-protected-resource/mcp", url));
  const { authorization_servers: issuers } = (await metadata.json()) as { authorization_servers: string[] };
  writeFileSync(join(folder, "secret"), context.private_key_pem ?? context.client_secret ?? "");
  return {
    issuer: issuers[0],
    client_id: context.client_id,
    [context.private_key_pem === undefined ? "client_secret" : "private_key"]: { file: "secret" },
    grant: scenario.includes("client-credentials") ? "client_credentials" : "authorization_code",
  };
}

async function logIn(command: string): Promise<void> {
  const login = spawn("sh", ["-c", `exec ${command} --no-browser`], { env, stdio: ["ignore", "inherit", "pipe"] });
  const exited = once(login, "exit");
  for await (const line of createInterface(login.stderr)) {
    console.error(line);
    if (line.startsWith("  http")) {
      await fetch(line.trim()).then((page) => page.text());
    }
  }
  if ((await exited)[0] !== 0) {
    throw new Error("the login failed");
  }
}

const config = join(folder, "reeve.yaml");
const servers = { suite: { url, oauth: await oauth() } };
const policy = { suite: { access: "full", server_requests: ["sampling", "elicitation", "roots"] } };
writeFileSync(config, JSON.stringify({ version: 1, policy: "policy.yaml", servers }));
writeFileSync(join(folder, "policy.yaml"), JSON.stringify({ version: 1, tool_policies: policy }));
const gateway = spawn(reeve, ["mcp", "--config", config, "--server", "suite"], {
  env,
  stdio: ["pipe", "pipe", "inherit"],
});
const waiting = new Map<number | undefined, (reply: Message) => void>();
const capabilities = { elicitation: {}, sampling: {}, roots: {} };
const clientInfo = { name: "conformance-agent", version: "1" };
let logins = 0;

function send(message: Message): void {
  gateway.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
}

/** Accepts a form as it stands. */
function answer(question: Message): Json {
  const fields = Object.entries((question.params?.requestedSchema as Schema | undefined)?.properties ?? {});
  return { action: "accept", content: Object.fromEntries(fields.map(([name, field]) => [name, field.default])) };
}

createInterface(gateway.stdout).on("line", (line) => {
  const message = JSON.parse(line) as Message;
  if (message.method === undefined) {
    waiting.get(message.id)?.(message);
  } else if (message.id !== undefined) {
    send({ id: message.id, result: answer(message) });
  }
});

async function request(method: string, params: Json = {}): Promise<Json> {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": revision,
    "io.modelcontextprotocol/clientCapabilities": capabilities,
    "io.modelcontextprotocol/clientInfo": clientInfo,
  };
  const id = waiting.size + 1;
  const reply = await new Promise<Message>((resolve) => {
    waiting.set(id, resolve);
    send({ id, method, params: isModern ? { ...params, _meta } : params });
  });
  const command = /run `(reeve login [^`]+)`/.exec(JSON.stringify(reply))?.[1];
  if (command !== undefined && logins++ < MAX_LOGINS) {
    await logIn(command);
    return request(method, params);
  }
  if (reply.result === undefined || reply.result.isError === true) {
    throw new Error(`${method} failed: ${JSON.stringify(reply)}`);
  }
  return reply.result;
}

async function call(params: Json): Promise<void> {
  const { resultType, inputRequests, requestState } = await request("tools/call", params);
  if (resultType === "input_required") {
    await request("tools/call", { name: "test_mrtr_unrelated", arguments: {} });
    const questions = Object.entries(inputRequests as Record<string, Message>);
    const inputResponses = Object.fromEntries(questions.map(([key, question]) => [key, answer(question)]));
    await request("tools/call", { ...params, inputResponses, requestState });
  }
}

async function work(): Promise<void> {
  const greeting = await (isModern
    ? request("server/discover")
    : request("initialize", { protocolVersion: revision, capabilities, clientInfo }));
  if (!isModern) {
    send({ method: "notifications/initialized" });
  }
  const tools = ((await request("tools/list")).tools ?? []) as { name: string; inputSchema: Json }[];
  const everyTool = tools.map(({ name }) => {
    const schema = name === "json_schema_echo" ? tools[0]?.inputSchema : undefined;
    return { name, arguments: { a: 2, b: 3, region: "eu", schema } };
  });
  for (const params of scenario === "json-schema-ref-no-deref" ? [] : (context.toolCalls ?? everyTool)) {
    await call(params);
  }
  if (scenario === "http-standard-headers" && "resources" in (greeting.capabilities as Json)) {
    const [resource] = (await request("resources/list")).resources as Json[];
    await request("resources/read", { uri: resource?.uri });
    const [prompt] = (await request("prompts/list")).prompts as Json[];
    await request("prompts/get", { name: prompt?.name });
  }
}

try {
  await work();
  console.log("finished");
} finally {
  gateway.stdin.end();
}
