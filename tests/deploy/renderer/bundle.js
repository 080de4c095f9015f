// Bundles page/ with Grafana's libraries. The result stays in memory: part of it is under the AGPL.
import { createRequire } from "node:module";
import path from "node:path";

// Only Grafana's query editors need these, and they are most of its size.
const withoutEditors = {
  name: "without-editors",
  setup(build) {
    const filter = /^(monaco-editor|@grafana\/(assistant|plugin-ui))/;
    build.onResolve({ filter }, ({ path }) => ({ path, namespace: "empty" }));
    build.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "module.exports = {}" }));
  },
};

/** Returns the content of each file of the bundle, by its path in a URL. */
export async function bundlePage(packages) {
  const esbuild = createRequire(`${packages}/`)("esbuild");
  const { outputFiles } = await esbuild.build({
    entryPoints: [path.join(import.meta.dirname, "page/main.jsx")],
    absWorkingDir: packages,
    nodePaths: [path.join(packages, "node_modules")],
    outdir: "/",
    write: false,
    bundle: true,
    jsx: "automatic",
    // Two copies of the router would not see each other's context.
    alias: { "react-router-dom-v5-compat": "react-router-dom" },
    define: { "process.env.NODE_ENV": '"production"', "process.env": "{}", global: "window" },
    plugins: [withoutEditors],
    logLevel: "error",
  });
  await esbuild.stop();
  return new Map(outputFiles.map((file) => [file.path, file.contents]));
}
