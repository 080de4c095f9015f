// What Grafana's application gives to its libraries, cut down to Prometheus data sources.
import { EventBusSrv, LoadingState, locationUtil } from "@grafana/data";
import { PrometheusDatasource } from "@grafana/prometheus";
import * as runtime from "@grafana/runtime";
import { sceneGraph } from "@grafana/scenes";
import { from, map } from "rxjs";
import { serve } from "./backend.js";

const prometheus = (id, uid, name, isDefault) => ({
  id,
  uid,
  name,
  isDefault,
  type: "prometheus",
  access: "proxy",
  jsonData: { httpMethod: "GET" },
  meta: { id: "prometheus", metrics: true },
});
// Both ask the same server. The default is not the first, so that a test can tell which a dashboard takes.
const SOURCES = [prometheus(1, "another", "Another", false), prometheus(2, "main", "Prometheus", true)];

const templates = {
  getVariables: () => [],
  getAdhocFilters: () => [],
  replace(text, scoped, format) {
    const scene = scoped?.__sceneObject?.value.valueOf() ?? window.__grafanaSceneContext;
    return sceneGraph.interpolate(scene, text, scoped, format);
  },
};

function findSource(reference, scoped) {
  const uid = templates.replace(reference?.uid ?? "default", scoped);
  return SOURCES.find((source) => (uid === "default" ? source.isDefault : source.uid === uid));
}

function runRequest(source, request, query = source.query.bind(source)) {
  const toPanelData = ({ data, error, errors }) => ({
    state: error ? LoadingState.Error : LoadingState.Done,
    series: data,
    error,
    errors,
    request,
    timeRange: request.range,
  });
  return from(query(request)).pipe(map(toPanelData));
}

export function startServices() {
  runtime.setTemplateSrv(templates);
  runtime.setAppEvents(new EventBusSrv());
  runtime.setBackendSrv({ fetch: (request) => from(serve(request)) });
  runtime.setRunRequest(runRequest);
  const none = () => ({});
  locationUtil.initialize({
    config: { appSubUrl: "" },
    getTimeRangeForUrl: none,
    getVariablesUrlParams: none,
  });

  const instances = new Map(SOURCES.map((source) => [source, new PrometheusDatasource(source, templates)]));
  runtime.setDataSourceSrv({
    getList: ({ pluginId }) => SOURCES.filter(({ type }) => type === pluginId),
    getInstanceSettings: findSource,
    async get(reference, scoped) {
      const source = findSource(reference, scoped);
      if (!source) throw new Error(`No data source ${reference.uid}`);
      return instances.get(source);
    },
  });
}
