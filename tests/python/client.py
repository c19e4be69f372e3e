"""Carries out a plan with the official Python SDK, and prints what happened.

The plan is the first argument. tests/e2e/sdks/mod.rs describes it and the report.
"""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, StdioServerParameters, types


async def sample(context: object, params: object) -> types.CreateMessageResult:
    content = types.TextContent(type="text", text="sampled")
    return types.CreateMessageResult(role="assistant", model="test", content=content)


async def carry_out(plan: dict[str, Any]) -> dict[str, Any]:
    server = plan.get("url") or StdioServerParameters(command=plan["command"][0], args=plan["command"][1:])
    mode = "auto" if plan["modern"] else "legacy"
    async with Client(server, mode=mode, sampling_callback=sample) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = []
        for call in plan["calls"]:
            result = await client.call_tool(call["name"], call["arguments"])
            text = "".join(block.text for block in result.content if isinstance(block, types.TextContent))
            results.append({"failed": bool(result.is_error), "text": text})
        return {"revision": client.protocol_version, "tools": tools, "results": results}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(carry_out(json.loads(sys.argv[1])))))
