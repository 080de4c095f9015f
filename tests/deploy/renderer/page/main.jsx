// Draws the dashboard that the URL names, as in Grafana: /d/UID?var-x=y. With "#expand", every row is open.
import { ThemeContext } from "@grafana/data";
import { initPluginTranslations } from "@grafana/i18n";
import { config, locationService, LocationServiceProvider } from "@grafana/runtime";
import { UrlSyncContextProvider } from "@grafana/scenes";
import { GlobalStyles, PortalContainer } from "@grafana/ui";
import { createRoot } from "react-dom/client";
import { BrowserRouter } from "react-router-dom";
import { registerPanels } from "./panels.jsx";
import { report } from "./report.js";
import { buildScene } from "./scene.js";
import { startServices } from "./services.js";

async function start() {
  await initPluginTranslations("dashboards");
  startServices();
  registerPanels();
  const uid = location.pathname.split("/").pop();
  const dashboard = await (await fetch(`/dashboards/${uid}.json`)).json();
  const scene = buildScene(dashboard, location.hash === "#expand");
  window.__grafanaSceneContext = scene;

  createRoot(document.getElementById("root")).render(
    <ThemeContext.Provider value={config.theme2}>
      <BrowserRouter>
        <LocationServiceProvider service={locationService}>
          <GlobalStyles />
          <h4>{dashboard.title}</h4>
          <UrlSyncContextProvider scene={scene}>
            <scene.Component model={scene} />
          </UrlSyncContextProvider>
          <PortalContainer />
        </LocationServiceProvider>
      </BrowserRouter>
    </ThemeContext.Provider>,
  );
  window.report = () => report(scene);
}

start();
