// Serves the page, the dashboards' files and Prometheus's API from one origin on the loopback.
import { once } from "node:events";
import fs from "node:fs/promises";
import http from "node:http";
import path from "node:path";
import { text } from "node:stream/consumers";

const TYPES = { ".svg": "image/svg+xml", ".css": "text/css", ".js": "text/javascript; charset=utf-8" };

async function forward(request, response, url) {
  const body = request.method === "POST" ? await text(request) : undefined;
  const headers = { "content-type": "application/x-www-form-urlencoded" };
  const reply = await fetch(url, { method: request.method, headers, body });
  response.writeHead(reply.status).end(await reply.text());
}

export async function servePage({ bundle, packages, prometheus, dashboards }) {
  function read(name) {
    if (bundle.has(name)) return bundle.get(name);
    if (name.startsWith("/d/")) return fs.readFile(path.join(import.meta.dirname, "page/index.html"));
    if (name.startsWith("/dashboards/")) return fs.readFile(path.join(dashboards, path.basename(name)));
    const icon = name.slice(name.indexOf("/img/"));
    return fs.readFile(path.join(packages, "node_modules/@grafana/ui/dist/public", icon));
  }

  async function respond(request, response) {
    const { pathname } = new URL(request.url, "http://page");
    if (pathname.startsWith("/api/v1/")) return forward(request, response, prometheus + request.url);
    const content = await read(pathname);
    // With a cached script, Chromium also keeps its compiled code from one view to the next.
    const headers = {
      "content-type": TYPES[path.extname(pathname)] ?? "text/html",
      "cache-control": "max-age=3600",
    };
    response.writeHead(200, headers).end(content);
  }

  const server = http.createServer((request, response) =>
    respond(request, response).catch((error) => response.writeHead(404).end(error.message)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { origin: `http://127.0.0.1:${server.address().port}`, close: () => server.close() };
}
