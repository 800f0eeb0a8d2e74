// One series of a watch, live.

import { pastAndAhead } from "../charts/frames.js";
import { get, v1 } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, count, duration, number } from "../lib/format.js";
import { route } from "../lib/router.js";
import { card, facts, heading, labels, link, stat, update } from "../ui/parts.js";
import { notice } from "../ui/states.js";
import { STREAM_ROWS, streamStats, streamView } from "./stream.js";

const TARGET = "Value";

/** Labels first: they, not the metric, tell a watch's series apart. */
export const seriesName = ({ metric, labels }) =>
  Object.entries(labels)
    .map(([name, value]) => `${name}=${value}`)
    .join(", ") ||
  metric ||
  "{}";

export function seriesFrame({ coverage }, { time, y, yhat, lower, upper, alert }, forecast) {
  const ahead = forecast && { time: forecast.time, ...forecast.prediction.y };
  return pastAndAhead(
    { target: TARGET, coverage },
    { time, actual: y, value: yhat, lower, upper, alert },
    ahead,
  );
}

export async function seriesPage({ names: [name, id], signal }) {
  const path = v1`watches/${name}/series/${id}`;
  const { spec } = await get(v1`watches/${name}`, {}, signal);
  const [waiting, training] = [h("div"), h("div")];
  let series;

  async function look() {
    series = await get(path, {}, signal);
    const { state, alert, anomaly_score, prediction, recent_error } = series;
    update(
      waiting,
      series.waiting_for && notice("info", h("strong", {}, "Waiting for: "), series.waiting_for),
    );
    update(training, trainingFacts(series));
    const stats = [
      streamStats({ state, alert, score: anomaly_score, next: prediction, error: recent_error }),
      stat(
        "Rows",
        count(series.rows),
        `last sample ${duration(Math.round(series.last_sample_age_seconds))} ago`,
      ),
    ];
    return { mark: [series.rows, series.version, state], stats };
  }

  async function load(asked) {
    // The history is asked for first, so that it cannot reach past the forecast's start.
    const history = await get(`${path}/history`, { limit: STREAM_ROWS }, signal);
    const [forecast, incidents] = await Promise.all([
      series.prediction && get(`${path}/forecast`, asked, signal),
      get(`${path}/incidents`, {}, signal),
    ]);
    return {
      frame: seriesFrame(spec, history, forecast),
      crossing: forecast?.crossing?.y,
      incidents: incidents.items,
    };
  }

  const view = await streamView({ target: TARGET, step: spec.step_seconds, signal, look, load });
  const rate = series.kind === "counter" && "rate a second";
  const labelled = Object.keys(series.labels).length > 0 && labels(series.labels);
  return [
    heading(series.metric ?? name, [
      link(route`watches/${name}`, `Watch ${name}`),
      labelled,
      rate,
      view.live,
    ]),
    waiting,
    view.main,
    h("div.columns.wide", {}, view.incidents, card({ title: "Model" }, training)),
  ];
}

function trainingFacts({ version, trained_at, trial }) {
  const outcome = trial?.replaced ? "took over" : "was discarded";
  return facts([
    ["Version", version || "None yet"],
    trained_at && ["Trained", ago(trained_at)],
    trial && [
      "Last challenger",
      `${outcome} ${ago(trial.time)}, with MAE ${number(trial.challenger_mae)} against ${number(trial.incumbent_mae)}`,
    ],
  ]);
}
