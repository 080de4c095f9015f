// One page of headless Chromium, driven over its DevTools pipe: JSON messages, each ended by a NUL.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import fs from "node:fs/promises";
import os from "node:os";
import path from "node:path";

function startChromium(profile) {
  const flags = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--remote-debugging-pipe",
    `--user-data-dir=${profile}`,
    // It needs nothing but the page's own server, so it gets no proxy and can resolve no name.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // Chromium does not start as root with its sandbox.
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
  ];
  // The tests compare times as text.
  const env = { ...process.env, TZ: "UTC" };
  return spawn("chromium", flags, { env, stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
}

function connect(chromium) {
  const [, , , input, output] = chromium.stdio;
  const messages = new EventEmitter();
  let unfinished = "";
  let lastId = 0;
  output.setEncoding("utf8").on("data", (chunk) => {
    const texts = (unfinished + chunk).split("\0");
    unfinished = texts.pop();
    for (const message of texts.map((text) => JSON.parse(text))) {
      messages.emit(message.method ?? `reply ${message.id}`, message.params ?? message);
    }
  });
  // Whoever waits for a message gets this in its place. With nobody waiting, it ends the program.
  const onExit = (status, signal) =>
    messages.emit("error", new Error(`Chromium ended with ${signal ?? status}`));
  chromium.on("exit", onExit);

  async function send(method, params, sessionId) {
    const id = ++lastId;
    input.write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    const [{ result, error }] = await once(messages, `reply ${id}`);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  async function quit() {
    if (chromium.exitCode !== null || chromium.signalCode !== null) return;
    chromium.off("exit", onExit);
    send("Browser.close");
    await once(chromium, "exit");
  }
  return { messages, send, quit };
}

/** `errors` collects what the page throws, or logs as an error. */
export async function openBrowser() {
  const profile = await fs.mkdtemp(path.join(os.tmpdir(), "verbscope-chromium-"));
  const { messages, send, quit } = connect(startChromium(profile));
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  const { sessionId } = await send("Target.attachToTarget", { targetId, flatten: true });
  const tell = (method, params) => send(method, params, sessionId);

  const errors = [];
  messages.on("Runtime.exceptionThrown", ({ exceptionDetails: { exception, text } }) =>
    errors.push(exception?.description ?? text),
  );
  messages.on("Runtime.consoleAPICalled", ({ type, args }) => {
    if (type === "error")
      errors.push(args.map((argument) => argument.description ?? argument.value).join(" "));
  });
  await tell("Runtime.enable");
  await tell("Page.enable");

  const load = (url) => Promise.all([once(messages, "Page.loadEventFired"), tell("Page.navigate", { url })]);
  return {
    errors,
    async open(url) {
      // A URL that differs from the last only after its "#" would load nothing.
      await load("about:blank");
      await load(url);
    },
    resize: (width, height) =>
      tell("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor: 1, mobile: false }),
    evaluate: async (expression) => (await tell("Runtime.evaluate", { expression })).result.value,
    screenshot: async () => (await tell("Page.captureScreenshot")).data,
    async close() {
      await quit();
      await fs.rm(profile, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
