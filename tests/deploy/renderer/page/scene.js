// Turns a dashboard's JSON into a scene. Grafana's own code for that is in its application, and not on npm.
import * as scenes from "@grafana/scenes";

const VARIABLES = { query: scenes.QueryVariable, custom: scenes.CustomVariable };

function variable({ type, query, current, multi, includeAll, allValue, name, label, hide, ...rest }) {
  const state = {
    name,
    label,
    hide,
    value: current?.value ?? "",
    text: current?.text ?? "",
    isMulti: multi,
    includeAll,
    defaultToAll: Boolean(includeAll),
    allValue: allValue || undefined,
  };
  if (type === "textbox") return new scenes.TextBoxVariable({ name, label, value: query });
  if (type === "datasource") {
    const defaultOptionEnabled = state.value === "default" && state.text === "default";
    return new scenes.DataSourceVariable({ ...state, pluginId: query, defaultOptionEnabled });
  }
  const { datasource, refresh, sort, regex } = rest;
  return new VARIABLES[type]({ ...state, query, datasource, refresh, sort, regex });
}

function panelData({ datasource, targets, interval, transformations = [] }) {
  if (!targets) return undefined;
  const $data = new scenes.SceneQueryRunner({
    datasource,
    queries: targets,
    minInterval: interval,
    maxDataPointsFromWidth: true,
  });
  return new scenes.SceneDataTransformer({ $data, transformations });
}

function gridItem(panel) {
  const { id, type, title, description, options, transparent, gridPos } = panel;
  const body = new scenes.VizPanel({
    key: `panel-${id}`,
    pluginId: type,
    title,
    description,
    options,
    fieldConfig: panel.fieldConfig ?? { defaults: {}, overrides: [] },
    displayMode: transparent ? "transparent" : "default",
    hoverHeader: !title,
    $data: panelData(panel),
  });
  return new scenes.SceneGridItem({ x: gridPos.x, y: gridPos.y, width: gridPos.w, height: gridPos.h, body });
}

// In the JSON a collapsed row holds its panels, and an open one is followed by them.
function gridChildren(panels, expand) {
  const loose = [];
  const rows = [];
  for (const panel of panels) {
    if (panel.type === "row") rows.push({ ...panel, panels: [...panel.panels] });
    else (rows.at(-1)?.panels ?? loose).push(panel);
  }
  const gridRow = ({ title, collapsed, gridPos, panels }) =>
    new scenes.SceneGridRow({
      title,
      y: gridPos.y,
      isCollapsed: collapsed && !expand,
      children: panels.map(gridItem),
    });
  return [...loose.map(gridItem), ...rows.map(gridRow)];
}

export function buildScene(dashboard, expand) {
  return new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange(dashboard.time),
    $variables: new scenes.SceneVariableSet({ variables: dashboard.templating.list.map(variable) }),
    controls: [
      new scenes.VariableValueSelectors({}),
      new scenes.SceneControlsSpacer(),
      new scenes.SceneTimePicker({}),
    ],
    body: new scenes.SceneGridLayout({ children: gridChildren(dashboard.panels, expand) }),
  });
}
