// A server on the TypeScript SDK 1.x, which prints its port. Streamable HTTP is at /mcp, or at /json
// with plain JSON answers, and HTTP+SSE at /events.
import { randomUUID } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const transports = new Map();
const latest = { post: null };
let runs = 0;

const text = (value) => ({ content: [{ type: "text", text: String(value) }] });

function build() {
  const server = new McpServer({ name: "sdk1", version: "1" }, { capabilities: { logging: {} } });
  server.registerTool("ask", {}, async () => {
    await server.sendLoggingMessage({ level: "info", data: "about to ask" });
    const requestedSchema = { type: "object", properties: { colour: { type: "string" } } };
    const answer = await server.server.elicitInput({ message: "Which colour?", requestedSchema });
    return text(answer.content.colour);
  });
  server.registerTool("hold", {}, async () => {
    writeFileSync("started", "");
    while (!existsSync("release")) await sleep(10);
    return text("released");
  });
  server.registerTool("cut", {}, async () => {
    runs += 1;
    const { socket } = latest.post;
    await sleep(100);
    socket.destroy();
    await sleep(100);
    return text(`run ${runs}`);
  });
  return server;
}

function eventStore() {
  const events = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(id, { send }) {
      const { stream } = events[id - 1];
      for (let index = Number(id); index < events.length; index++) {
        if (events[index].stream === stream) await send(String(index + 1), events[index].message);
      }
      return stream;
    },
  };
}

async function streamable(request, response, enableJsonResponse) {
  let transport = transports.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => transports.set(id, transport),
      eventStore: eventStore(),
      retryInterval: 20,
      enableJsonResponse,
    });
    await build().connect(transport);
  }
  if (request.method === "POST") latest.post = request;
  await transport.handleRequest(request, response);
}

const http = createServer(async (request, response) => {
  const url = new URL(request.url, "http://localhost");
  if (url.pathname === "/mcp" || url.pathname === "/json") {
    await streamable(request, response, url.pathname === "/json");
  } else if (url.pathname === "/events" && request.method === "GET") {
    const transport = new SSEServerTransport("/messages", response);
    transports.set(transport.sessionId, transport);
    await build().connect(transport);
  } else if (url.pathname === "/messages") {
    await transports.get(url.searchParams.get("sessionId")).handlePostMessage(request, response);
  } else {
    response.writeHead(404).end("Not found");
  }
});
http.listen(0, "127.0.0.1", () => console.log(http.address().port));
