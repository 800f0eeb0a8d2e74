// Which page each address shows, and the controls that every page shares.

import { askForKey } from "./lib/key.js";
import { navigate, startRouter } from "./lib/router.js";
import { toggleTheme } from "./lib/theme.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { incidentPage } from "./pages/incident.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { seriesPage } from "./pages/series.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { watchPage } from "./pages/watch.js";
import { watchesPage } from "./pages/watches.js";
import { iconButton } from "./ui/buttons.js";

const changeKey = async () => (await askForKey()) && navigate(location.hash, { replace: true });
document
  .querySelector(".tools")
  .append(
    iconButton("key", "API key", changeKey),
    iconButton("theme", "Switch between light and dark", toggleTheme),
  );

// A file dropped on any page is uploaded; left to the browser, it would replace the console.
addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
addEventListener("drop", (event) => {
  const [file] = event.dataTransfer.files;
  if (!file || event.target.matches?.("input[type=file]")) return;
  event.preventDefault();
  navigate("#/datasets", { file });
});

startRouter({
  "": datasetsPage,
  datasets: datasetsPage,
  "datasets/*": datasetPage,
  models: modelsPage,
  "models/*": modelPage,
  sessions: sessionsPage,
  "sessions/*": sessionPage,
  watches: watchesPage,
  "watches/*": watchPage,
  "watches/*/series/*": seriesPage,
  "incidents/*": incidentPage,
  jobs: jobsPage,
  "jobs/*": jobPage,
});
