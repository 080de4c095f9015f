// Draws dashboards with Grafana's own libraries in headless Chromium, without a Grafana server.
//
// usage: node render.js PACKAGES PROMETHEUS_URL DASHBOARD_FOLDER
// PACKAGES is the folder that `install` prints. Each line of standard input asks for one view, as
// {"url": "/d/UID?var-x=y", "width": 1600, "expand": false, "picture": "FILE.png"},
// with "pictureHeight" to keep only the top. Each is answered by one line of JSON on standard output:
// what page/report.js says is drawn, and the page's errors.
import fs from "node:fs/promises";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { openBrowser } from "./browser.js";
import { bundlePage } from "./bundle.js";
import { servePage } from "./server.js";

const DEADLINE_MS = 120_000;
const POLL_MS = 150;

// Grafana says of no moment that all is drawn: queries end, and then tables measure themselves and icons load.
async function waitUntilSteady(read) {
  const deadline = Date.now() + DEADLINE_MS;
  let before;
  while (Date.now() < deadline) {
    await sleep(POLL_MS);
    const now = await read();
    if (now && now === before) return now;
    before = now;
  }
  throw new Error("The page did not settle");
}

async function draw(page, origin, { url, width, expand, picture, pictureHeight }) {
  // Panels out of sight are not drawn, so the window is taller than any dashboard.
  await page.resize(width, 8000);
  await page.open(`${origin}${url}${expand ? "#expand" : ""}`);
  const report = JSON.parse(
    await waitUntilSteady(async () => {
      const text = await page.evaluate("JSON.stringify(window.report?.())");
      if (!text && page.errors.length) throw new Error(page.errors.join("\n"));
      return text;
    }),
  );
  if (picture) {
    await page.resize(width, pictureHeight ?? report.height);
    await fs.writeFile(picture, await waitUntilSteady(page.screenshot), "base64");
  }
  return { ...report, errors: page.errors.splice(0) };
}

const [packages, prometheus, dashboards] = process.argv.slice(2);
const server = await servePage({ bundle: await bundlePage(packages), packages, prometheus, dashboards });
const page = await openBrowser();
try {
  for await (const line of createInterface({ input: process.stdin })) {
    const answer = await draw(page, server.origin, JSON.parse(line)).catch((error) => ({
      errors: [error.message, ...page.errors.splice(0)],
    }));
    console.log(JSON.stringify(answer));
  }
} finally {
  await page.close();
  server.close();
}
