// A watch, live: where it stands, and its series with the most anomalous first.

import { get, v1 } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, number, percent, words } from "../lib/format.js";
import { navigate, route } from "../lib/router.js";
import { deleteButton } from "../ui/buttons.js";
import { listing } from "../ui/listing.js";
import { badge, card, facts, heading, link, score, settings, stat, update } from "../ui/parts.js";
import { empty, keepLive, notice } from "../ui/states.js";
import { seriesFrame, seriesName } from "./series.js";
import { SPOTLIGHT_ROWS, spotlight } from "./spotlight.js";

const seriesBadge = ({ alert, state }) => badge(alert ? "alert" : state);

export async function watchPage(visit) {
  const {
    names: [name],
    query,
    signal,
  } = visit;
  const path = v1`watches/${name}`;
  const search = query.get("search") || null;
  const seriesLink = (series) =>
    link(route`watches/${name}/series/${series.id}`, seriesName(series));
  const list = listing(visit, {
    path: `${path}/series`,
    filter: { order: "anomaly", search },
    columns: [
      ["Series", seriesLink],
      [
        "State",
        (series) => [
          seriesBadge(series),
          series.state === "collecting" && ` ${percent(series.progress, 0)}`,
        ],
        "short",
      ],
      ["Anomaly score", (series) => score(series.anomaly_score), "short"],
      ["Value", (series) => number(series.y), "number"],
      ["Forecast", (series) => number(series.yhat), "number"],
      [
        "Last sample",
        (series) => `${duration(Math.round(series.last_sample_age_seconds))} ago`,
        "short",
      ],
    ],
    nothing: () =>
      empty("No series", h("p", {}, search ? "No label holds that text." : watch.status)),
  });
  const charts = spotlight(signal, {
    title: (series) => [seriesLink(series), seriesBadge(series)],
    frame: async ({ id }) =>
      seriesFrame(
        watch.spec,
        await get(`${path}/series/${id}/history`, { limit: SPOTLIGHT_ROWS }, signal),
      ),
  });
  const [problems, stats, samples] = [h("div.stack"), h("div.stats"), h("div")];
  let watch;

  async function refresh() {
    watch = await get(path, {}, signal);
    update(
      problems,
      Object.values(watch.problems).map((text) => notice("warning", text)),
    );
    update(stats, summary(watch.series));
    const discarded = Object.entries(watch.discarded).map(
      ([why, times]) => times > 0 && [`Discarded: ${words(why)}`, count(times)],
    );
    update(samples, facts([["Accepted", count(watch.samples)], ...discarded]));
    await charts.show((await list.refresh()).filter((series) => series.y != null));
  }

  const live = await keepLive(signal, refresh);
  const { name: _, selector, query: promql, ...spec } = watch.spec;
  const onchange = ({ target }) =>
    navigate(route`watches/${name}?search=${target.value}`, { replace: true });
  const finder = h("input", {
    type: "search",
    placeholder: "Find by label",
    "aria-label": "Find by label",
    value: search,
    onchange,
  });
  const returns = watch.configured ? " It is in the config file, so it then starts afresh." : "";
  const consequence = h(
    "p",
    {},
    `Its series, their history and their models are removed for good.${returns}`,
  );
  return [
    heading(
      name,
      [h("code", {}, selector ?? promql), live],
      deleteButton({ what: `the watch ${name}`, consequence, path, then: "#/watches" }),
    ),
    problems,
    stats,
    charts.element,
    card({ title: "Series", hint: "Most anomalous first.", tools: finder }, list.element),
    h(
      "div.columns.aside",
      {},
      card({ title: "Samples", hint: "Since this server started." }, samples),
      card({ title: "Settings" }, settings(spec)),
    ),
  ];
}

const summary = ({ total, live, alerting, collecting, training, silent }) => [
  stat("Alerting", h(alerting ? "span.alarm" : "span", {}, count(alerting)), "among the live"),
  stat("Live", count(live), `of ${count(total)} series`),
  stat(
    "Getting ready",
    count(collecting + training),
    `${count(collecting)} collecting, ${count(training)} training`,
  ),
  stat("Silent", count(silent), "no recent sample"),
];
