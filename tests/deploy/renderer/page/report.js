// Says what a scene shows. Texts and sizes come from the page, and the rest from the fields that it was drawn from.
import { FieldType, formattedValueToString, getFieldDisplayName, getFieldSeriesColor } from "@grafana/data";
import { config } from "@grafana/runtime";
import { SceneGridRow } from "@grafana/scenes";

const COLORS = ["green", "orange", "red", "blue"];

// "plain" is any colour that judges nothing.
function colorName(color) {
  const names = config.theme2.visualization;
  const probe = new Option().style;
  const normal = (text) => ((probe.color = text), probe.color);
  return COLORS.find((name) => normal(names.getColorByName(name)) === normal(color ?? "")) ?? "plain";
}

// A table draws only the rows in sight, so its cells are read from its fields.
function tableRows([frame]) {
  const shown = frame?.fields.filter((field) => !field.config.custom?.hideFrom?.viz) ?? [];
  const cell = (field, row) => {
    const display = field.display(field.values[row]);
    const isColored = (field.config.custom?.cellOptions?.type ?? "auto") !== "auto";
    return {
      text: formattedValueToString(display),
      color: isColored ? colorName(display.color) : "plain",
      link: field.getLinks({ valueRowIndex: row })[0]?.href ?? "",
    };
  };
  return Array.from({ length: frame?.length ?? 0 }, (_, row) =>
    Object.fromEntries(shown.map((field) => [getFieldDisplayName(field, frame), cell(field, row)])),
  );
}

function graphLines(frames) {
  return frames.flatMap((frame) =>
    frame.fields
      .filter(({ type }) => type === FieldType.number)
      .map((field) => ({
        name: getFieldDisplayName(field, frame, frames),
        values: field.values,
        color: getFieldSeriesColor(field, config.theme2).color,
        style: field.config.custom.lineStyle?.fill ?? "solid",
      })),
  );
}

function isCutOff(element) {
  const range = document.createRange();
  range.selectNodeContents(element);
  return range.getBoundingClientRect().right > element.getBoundingClientRect().right + 1;
}

function describe(panel, element) {
  const { title, pluginId, $data } = panel.state;
  const { series = [], error } = $data ? panel.applyFieldConfig($data.state.data) : {};
  const content = element.querySelector("[data-content]");
  const grid = element.querySelector("[role=grid]");
  const cells = [...element.querySelectorAll("h2, [role=gridcell], [role=columnheader]")];
  // BigValue sets the colour on the box around the figure.
  const figure = pluginId === "stat" && content.querySelector("span");
  return {
    title,
    type: pluginId,
    error: error?.message ?? "",
    text: content.innerText.trim(),
    color: figure ? colorName(getComputedStyle(figure).color) : "plain",
    bottom: Math.round(element.getBoundingClientRect().bottom),
    // Against the outer width, because a table makes room for its vertical scroll bar only after a delay.
    hiddenPixels: grid ? Math.max(0, grid.scrollWidth - grid.offsetWidth) : 0,
    cutOff: cells.filter(isCutOff).map((cell) => cell.innerText),
    rows: pluginId === "table" ? tableRows(series) : [],
    lines: pluginId === "timeseries" ? graphLines(series) : [],
  };
}

/** Returns undefined while a panel is still loading. */
export function report(scene) {
  const children = scene.state.body.state.children;
  const isRow = (child) => child instanceof SceneGridRow;
  const panels = children
    .flatMap((child) => (!isRow(child) ? child : child.state.isCollapsed ? [] : child.state.children))
    .map((item) => item.state.body);
  const elementOf = (panel) => document.querySelector(`[data-viz-panel-key="${panel.state.key}"]`);
  const hasData = ({ state: { $data } }) => !$data || ["Done", "Error"].includes($data.state.data?.state);
  if (!panels.every((panel) => hasData(panel) && elementOf(panel)?.querySelector("[data-content]")))
    return undefined;

  const menu = ({ state: { name, value, options = [], error } }) => [
    name,
    { chosen: [value].flat(), options: options.map((option) => option.value), error: error?.message ?? "" },
  ];
  return {
    menus: Object.fromEntries(scene.state.$variables.state.variables.map(menu)),
    sections: children.filter(isRow).map((row) => row.state.title),
    panels: panels.map((panel) => describe(panel, elementOf(panel))),
    height: Math.ceil(document.querySelector(".react-grid-layout").getBoundingClientRect().bottom) + 16,
  };
}
