// What both TypeScript clients share. tests/e2e/sdks/mod.rs describes the plan and the report.

interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

type Plan = { modern: boolean; calls: Call[] } & ({ url: string } | { command: [string, ...string[]] });

interface ToolClient {
  listTools(): Promise<{ tools: { name: string }[] }>;
  callTool(call: Call): Promise<Record<string, unknown>>;
  close(): Promise<void>;
}

export const plan = JSON.parse(process.argv[2]) as Plan;

export const sampled = { role: "assistant", model: "test", content: { type: "text", text: "sampled" } } as const;

export async function carryOut(client: ToolClient, revision: string | undefined): Promise<void> {
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const results = [];
  for (const call of plan.calls) {
    const result = await client.callTool(call);
    const text = (result.content as { text?: string }[]).map((block) => block.text ?? "").join("");
    results.push({ failed: result.isError === true, text });
  }
  await client.close();
  console.log(JSON.stringify({ revision, tools, results }));
}
