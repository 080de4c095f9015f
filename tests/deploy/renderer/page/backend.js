// Stands for the half of the Prometheus data source that runs in Grafana's server (pkg/promlib).
import { rangeUtil } from "@grafana/data";

// The data source's default "scrape interval".
const SCRAPE_MS = 15000;

async function askPrometheus(path, parameters) {
  const response = await fetch(`/api/v1/${path}`, { method: "POST", body: new URLSearchParams(parameters) });
  return response.json();
}

function seriesName(query, labels) {
  if (query.legendFormat)
    return query.legendFormat.replace(/{{\s*(.+?)\s*}}/g, (_, name) => labels[name] ?? "");
  const { __name__: name = "", ...rest } = labels;
  const pairs = Object.entries(rest).map(([label, value]) => `${label}=${JSON.stringify(value)}`);
  return pairs.length ? `${name}{${pairs.join(", ")}}` : name || query.expr;
}

// A frame for each series, or one without fields if there is none.
function toFrames(query, { resultType, result }, stepMs) {
  const type = query.instant ? "numeric-multi" : "timeseries-multi";
  const head = { refId: query.refId, meta: { type, typeVersion: [0, 1], custom: { resultType } } };
  if (!result.length) return [{ schema: { ...head, fields: [] }, data: { values: [] } }];
  return result.map(({ metric, value, values = [value] }) => {
    const config = { displayNameFromDS: seriesName(query, metric) };
    const fields = [
      { name: "Time", type: "time", config: { interval: stepMs } },
      { name: metric.__name__ ?? "Value", type: "number", labels: metric, config },
    ];
    const times = values.map(([seconds]) => seconds * 1000);
    const numbers = values.map(([, text]) => Number(text.replace("Inf", "Infinity")));
    return { schema: { ...head, fields }, data: { values: [times, numbers] } };
  });
}

async function answer(query, fromMs, toMs) {
  const stepMs = Math.max(query.intervalMs, query.interval ? rangeUtil.intervalToMs(query.interval) : 0);
  const expr = query.expr
    .replaceAll("$__rate_interval", `${Math.max(stepMs + SCRAPE_MS, 4 * SCRAPE_MS)}ms`)
    .replaceAll("$__range", `${Math.round((toMs - fromMs) / 1000)}s`);
  const aligned = (ms) => (Math.floor(ms / stepMs) * stepMs) / 1000;
  const reply = query.instant
    ? await askPrometheus("query", { query: expr, time: toMs / 1000 })
    : await askPrometheus("query_range", {
        query: expr,
        start: aligned(fromMs),
        end: aligned(toMs),
        step: stepMs / 1000,
      });
  return reply.status === "success"
    ? { frames: toFrames(query, reply.data, stepMs) }
    : { error: reply.error, status: 400 };
}

/** Answers a request of the data source's browser half: panels' queries, or a menu's call of Prometheus's API. */
export async function serve({ url, data }) {
  if (url.startsWith("/api/ds/query")) {
    const answers = data.queries.map(async (query) => [
      query.refId,
      await answer(query, +data.from, +data.to),
    ]);
    return { status: 200, data: { results: Object.fromEntries(await Promise.all(answers)) } };
  }
  const response = await fetch(url.replace(/^.*?\/resources/, ""));
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return { status: response.status, data: reply };
}
