// Grafana's stock panels are not on npm. These hand the same data and options to the components that they use.
import * as data from "@grafana/data";
import { setPluginImportUtils } from "@grafana/runtime";
import { BigValue, TimeSeries, VizRepeater, sharedSingleStatMigrationHandler, useTheme2 } from "@grafana/ui";
import { TableNG } from "@grafana/ui/unstable";

const isNumber = (field) => field.type === data.FieldType.number;

function NoData({ fieldConfig }) {
  const color = useTheme2().colors.text.secondary;
  const style = { display: "grid", placeItems: "center", height: "100%", fontSize: 18, color };
  return <div style={style}>{fieldConfig.defaults.noValue ?? "No data"}</div>;
}

function Text({ options, replaceVariables }) {
  const __html = data.renderTextPanelMarkdown(replaceVariables(options.content));
  return <div className="markdown-html" dangerouslySetInnerHTML={{ __html }} />;
}

function Stat({ data: result, options, fieldConfig, replaceVariables, width, height }) {
  const theme = useTheme2();
  const { reduceOptions } = options;
  const values = () =>
    data.getFieldDisplayValues({ data: result.series, fieldConfig, replaceVariables, theme, reduceOptions });
  const draw = ({ value, ...box }) => (
    <BigValue textMode="auto" {...options} {...box} value={value.display} theme={theme} />
  );
  return (
    <VizRepeater
      {...{ width, height }}
      source={result}
      getValues={values}
      renderValue={draw}
      orientation="auto"
      autoGrid
    />
  );
}

function Table({ data: result, options, fieldConfig, width, height }) {
  const [frame] = result.series;
  if (!frame?.fields.length) return <NoData fieldConfig={fieldConfig} />;
  // Grafana would hide all but one behind a menu.
  if (result.series.length > 1) throw new Error("A table's queries were not merged");
  data.cacheFieldDisplayNames(result.series);
  return (
    <TableNG
      {...{ width, height }}
      data={frame}
      sortBy={options.sortBy}
      noValue={fieldConfig.defaults.noValue}
      cellHeight="sm"
    />
  );
}

// As the application's prepareGraphableFields does.
function withGapsForNaN(frame) {
  const finite = (field) => ({
    ...field,
    values: field.values.map((value) => (Number.isFinite(value) ? value : null)),
  });
  return { ...frame, fields: frame.fields.map(finite) };
}

// TimeSeries is deprecated: it is an older copy of the plot in Grafana's application.
function Graph({ data: result, options, fieldConfig, timeRange, timeZone, width, height }) {
  const ends = { refFieldPseudoMin: +timeRange.from, refFieldPseudoMax: +timeRange.to };
  const frames = result.series
    .filter((frame) => frame.fields.some(isNumber))
    .map(withGapsForNaN)
    .map((frame) => data.nullToValue(data.applyNullInsertThreshold({ frame, ...ends })));
  if (!frames.length) return <NoData fieldConfig={fieldConfig} />;
  const legend = { calcs: [], ...options.legend };
  return (
    <TimeSeries
      {...{ frames, legend, timeRange, timeZone, width, height }}
      structureRev={result.structureRev}
    />
  );
}

// Each panel's component, and its custom field options with their defaults.
// Grafana silently drops an option that its panel has not declared, so only true names may stand here.
const PANELS = {
  text: [Text, {}],
  stat: [Stat, {}],
  table: [
    Table,
    {
      align: "auto",
      cellOptions: { type: "auto" },
      width: undefined,
      minWidth: undefined,
      "hideFrom.viz": undefined,
    },
  ],
  timeseries: [
    Graph,
    {
      drawStyle: "line",
      lineInterpolation: "linear",
      lineWidth: 1,
      lineStyle: undefined,
      fillOpacity: 0,
      gradientMode: "none",
      showPoints: "auto",
      pointSize: 5,
      spanNulls: false,
      axisPlacement: "auto",
      axisSoftMax: undefined,
      scaleDistribution: { type: "linear" },
      stacking: { mode: "none", group: "A" },
      thresholdsStyle: { mode: "off" },
    },
  ],
};

function fieldOption(id, more) {
  const nothing = () => null;
  const process = data.identityOverrideProcessor;
  return {
    id,
    path: id,
    name: id,
    editor: nothing,
    override: nothing,
    process,
    shouldApply: () => true,
    ...more,
  };
}

function plugin(id) {
  const [Component, custom] = PANELS[id];
  // report.js finds a panel's content by this mark.
  const Marked = (props) => (
    <div data-content style={{ height: "100%" }}>
      <Component {...props} />
    </div>
  );
  const useCustomConfig = (builder) =>
    Object.entries(custom).forEach(([name, defaultValue]) =>
      builder.addCustomEditor(fieldOption(name, { defaultValue })),
    );
  const made = new data.PanelPlugin(Marked).useFieldConfig({ useCustomConfig });
  if (id === "stat") made.setMigrationHandler(sharedSingleStatMigrationHandler);
  return Object.assign(made, {
    meta: { id, name: id, info: { version: "1" }, skipDataQuery: id === "text" },
  });
}

export function registerPanels() {
  data.standardFieldConfigEditorRegistry.setInit(() => [
    ...["unit", "displayName", "noValue", "color", "mappings", "links", "thresholds"].map((id) =>
      fieldOption(id),
    ),
    ...["min", "max", "decimals"].map((id) => fieldOption(id, { shouldApply: isNumber })),
  ]);
  // Some are exported under two names, and the registry takes each only once.
  const transformers = new Map(Object.values(data.standardTransformers).map((one) => [one.id, one]));
  data.standardTransformersRegistry.setInit(() =>
    [...transformers].map(([id, one]) => ({ id, name: id, transformation: async () => one })),
  );
  setPluginImportUtils({
    importPanelPlugin: async (id) => plugin(id),
    getPanelPluginFromCache: () => undefined,
  });
}
