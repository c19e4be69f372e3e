"""The application of tests/e2e/readers on Starlette and uvicorn, with the MCP SDK at /mcp.

Each handler writes what it was made to do to journal.jsonl, in the working folder, before it answers.
"""

import json
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import PathLike, StaticFiles
from starlette.types import Scope

Reading = Callable[[Request], Awaitable[object]]


def journal(headers: Headers, did: str, given: object) -> str:
    entry = {"case": headers.get("x-case", ""), "host": headers.get("host", ""), "did": did, "given": given}
    with open("journal.jsonl", "a", encoding="utf-8") as file:
        print(json.dumps(entry, default=str), file=file)
    return "done"


async def nothing(_: Request) -> None:
    return None


async def body(request: Request) -> dict[str, Any]:
    """JSON whatever the content type says, which is how `Request.json` reads, or else a form."""
    try:
        parsed = await request.json()
    except ValueError:
        return dict(await request.form())
    return parsed if isinstance(parsed, dict) else {}


def in_query(name: str) -> Reading:
    async def read(request: Request) -> object:
        return request.query_params.get(name)

    return read


def argument(name: str) -> Reading:
    async def read(request: Request) -> object:
        return {**await body(request), **request.query_params}.get(name)

    return read


async def sudo(request: Request) -> object:
    return request.headers.get("x-sudo")


def route(method: str, path: str, did: str, read: Reading = nothing) -> Route:
    async def handle(request: Request) -> Response:
        return PlainTextResponse(journal(request.headers, did, await read(request)))

    return Route(path, handle, methods=[method])


class Files(StaticFiles):
    def file_response(
        self, full_path: PathLike, stat_result: os.stat_result, scope: Scope, status_code: int = 200
    ) -> Response:
        journal(Headers(scope=scope), "file", os.path.relpath(full_path, "files"))
        return super().file_response(full_path, stat_result, scope, status_code)


tools = MCPServer("reader", log_level="CRITICAL")


@tools.tool()
async def read(path: str, context: Context) -> str:
    return journal(Headers(context.headers), "read", path)


@tools.tool()
async def erase(path: str, context: Context) -> str:
    return journal(Headers(context.headers), "erase", path)


app = tools.streamable_http_app(
    streamable_http_path="/mcp",
    json_response=True,
    stateless_http=True,
    transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
)
app.router.routes += [
    Mount("/files", Files(directory="files")),
    route("GET", "/admin/users", "admin"),
    route("GET", "/search", "search", in_query("tag")),
    route("GET", "/profile", "profile", sudo),
    route("POST", "/merge", "merge", in_query("force")),
    route("POST", "/chat", "chat", argument("channel")),
    route("POST", "/pay", "pay", argument("account")),
    route("POST", "/save", "save", body),
    *(route("POST", f"/{area}/{{name}}", "edit") for area in ["repos", "full", "forms"]),
    *(route("DELETE", f"/{area}/{{name}}", "delete") for area in ["repos", "full", "forms"]),
]

listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"listening on 127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
