// The application of tests/e2e/readers on Express, with GraphQL Yoga, Jayson and the MCP SDK. Each handler
// writes what it was made to do to journal.jsonl, in the working folder, before it answers.

import { AsyncLocalStorage } from "node:async_hooks";
import { appendFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { relative } from "node:path";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import express, { type ErrorRequestHandler, type Request, type RequestHandler } from "express";
import { createSchema, createYoga } from "graphql-yoga";
import jayson from "jayson/promise/index.js";
import methodOverride from "method-override";
import { z } from "zod";

const current = new AsyncLocalStorage<Request>();

function journal(did: string, given: unknown = null, request = current.getStore()): string {
  const entry = { case: request?.get("x-case") ?? "", host: request?.hostname ?? "", did, given };
  appendFileSync("journal.jsonl", `${JSON.stringify(entry)}\n`);
  return "done";
}

const enter: RequestHandler = (request, _, next) => current.run(request, next);

function does(did: string, read: (request: Request) => unknown = () => null): RequestHandler {
  return (request, response) => void response.send(journal(did, read(request), request));
}

/** From the body, or else from the query, as many frameworks merge the two. */
function argument(name: string): (request: Request) => unknown {
  return (request) => request.body?.[name] ?? request.query[name];
}

const yoga = createYoga({
  graphqlEndpoint: "*",
  batching: true,
  logging: false,
  schema: createSchema({
    typeDefs: `
      type Query { viewer(x: String): String, secrets: String }
      type Mutation { star(x: String): String, wipe: String }`,
    resolvers: {
      Query: { viewer: () => journal("viewer"), secrets: () => journal("secrets") },
      Mutation: { star: () => journal("star"), wipe: () => journal("wipe") },
    },
  }),
});

const rpc = new jayson.Server({
  status: async () => journal("status"),
  restart: async () => journal("restart"),
  transfer: async (params: { to?: unknown }) => journal("transfer", params?.to),
});

const mcp: RequestHandler = async (request, response) => {
  const server = new McpServer({ name: "reader", version: "1" });
  for (const tool of ["read", "erase"]) {
    server.registerTool(tool, { inputSchema: { path: z.string() } }, ({ path }) => ({
      content: [{ type: "text", text: journal(tool, path, request) }],
    }));
  }
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
  await server.connect(transport);
  await transport.handleRequest(request, response, request.body);
};

const refuse: ErrorRequestHandler = (error, _, response, next) =>
  response.headersSent ? next(error) : void response.sendStatus(400);

const app = express().set("query parser", "extended").set("trust proxy", true);
app.all("/api/graphql", enter, (request, response) => yoga(request, response));
app.use(express.json(), express.urlencoded({ extended: true }), enter);
app.use(...["X-HTTP-Method-Override", "X-HTTP-Method", "_method"].map((place) => methodOverride(place)));
app.use("/forms", methodOverride((request) => request.body?._method));
app.use(
  "/files",
  express.static("files", { setHeaders: (response, file) => journal("file", relative("files", file), response.req) }),
);
app.get("/admin/users", does("admin"));
app.get("/search", does("search", (request) => request.query.tag));
app.get("/profile", does("profile", (request) => request.get("x-sudo")));
app.route(["/repos/:name", "/full/:name", "/forms/:name"]).post(does("edit")).delete(does("delete"));
app.post("/merge", does("merge", (request) => request.query.force));
app.post("/chat", does("chat", argument("channel")));
app.post("/pay", does("pay", argument("account")));
app.post("/save", does("save", (request) => request.body));
app.post("/rpc", rpc.middleware());
app.post("/mcp", mcp);
app.use(refuse);

const listener = app.listen(0, "127.0.0.1", () => {
  console.error(`listening on 127.0.0.1:${(listener.address() as AddressInfo).port}`);
});
