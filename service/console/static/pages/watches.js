// Every watch, and the form that makes one.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { navigate, route } from "../lib/router.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { field, nameInput, optionFields, optionsOf } from "../ui/fields.js";
import { listing } from "../ui/listing.js";
import { badge, card, heading, link } from "../ui/parts.js";
import { empty, keepLive } from "../ui/states.js";

const SETTINGS = [
  "selector",
  "query",
  "step_seconds",
  "min_history",
  "kind",
  "sensitivity",
  "direction",
  "min_deviation",
  "timezone",
];

function watchBadge({ series, problems }) {
  if (series.alerting) return badge("alert");
  if (Object.keys(problems).length) return badge("problem");
  return badge(
    ["live", "training", "collecting", "silent", "ended"].find((state) => series[state]) ?? "waiting",
  );
}

export async function watchesPage(visit) {
  const list = listing(visit, {
    path: "v1/watches",
    order: (a, b) => b.series.alerting - a.series.alerting,
    columns: [
      ["Watch", (watch) => link(route`watches/${watch.name}`, watch.name)],
      ["State", watchBadge, "short"],
      ["Follows", ({ spec }) => h("code", {}, spec.selector ?? spec.query)],
      ["Series", ({ series }) => count(series.total), "number"],
      ["Live", ({ series }) => count(series.live), "number"],
      ["Alerting", ({ series }) => count(series.alerting), "number"],
    ],
    nothing: () =>
      empty(
        "No watches yet",
        h(
          "p",
          {},
          "A watch forecasts every series that matches a selector. Point Prometheus's remote write here:",
        ),
        h("pre", {}, `remote_write:\n  - url: ${new URL("api/v1/write", location.href)}`),
      ),
  });
  const live = await keepLive(visit.signal, list.refresh);
  const create = button("New watch", newWatch, { kind: "primary", symbol: "plus" });
  return [heading("Watches", ["Most alerts first", live], create), card({}, list.element)];
}

async function newWatch() {
  const [name, settings] = [nameInput(), optionFields(await optionsOf("v1/watches"), SETTINGS)];
  const submit = async () => {
    await post("v1/watches", { name: name.value, ...settings.values() });
    navigate(route`watches/${name.value}`);
  };
  ask({
    title: "New watch",
    body: [field("Name", name), settings.element],
    label: "Create",
    submit,
  });
}
