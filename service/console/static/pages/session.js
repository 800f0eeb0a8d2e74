// A session, live: its latest rows against their forecasts, what comes next, and its incidents.

import { pastAndAhead } from "../charts/frames.js";
import { get, post, v1 } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import { currentKey } from "../lib/key.js";
import { navigate, route } from "../lib/router.js";
import { button, deleteButton } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { card, heading, link, stat, update } from "../ui/parts.js";
import { hasOutsideInputs } from "./ahead.js";
import { SPOTLIGHT_ROWS } from "./spotlight.js";
import { STREAM_ROWS, streamStats, streamView } from "./stream.js";
import { chosenTarget, targetPicker } from "./targets.js";

export async function sessionPage({ names: [id], query, signal }) {
  const path = v1`sessions/${id}`;
  const opened = await get(path, {}, signal);
  const [model, version] = await Promise.all([
    get(v1`models/${opened.model}`, {}, signal),
    get(v1`models/${opened.model}/versions/${opened.version}`, {}, signal),
  ]);
  const target = chosenTarget(model.targets, query);
  const origin = h("span");

  async function look() {
    const session = await get(path, {}, signal);
    update(
      origin,
      link(
        route`models/${session.model}?version=${session.version}`,
        `${session.model}, version ${session.version}`,
      ),
    );
    return { mark: session, stats: summary(session, target) };
  }

  async function load(asked) {
    const [history, forecast, incidents] = await Promise.all([
      get(`${path}/history`, { limit: STREAM_ROWS }, signal),
      get(`${path}/forecast`, asked, signal),
      get(`${path}/incidents`, {}, signal),
    ]);
    // Rows may arrive between the two replies.
    const past = pastRows(history, target, forecast.seq);
    const ahead = { time: forecast.time, ...forecast.prediction[target] };
    const frame = pastAndAhead({ target, coverage: opened.options.coverage }, past, ahead);
    return { frame, crossing: forecast.crossing?.[target], incidents: incidents.items };
  }

  const view = await streamView({
    target,
    step: version.step_seconds,
    oneStep: hasOutsideInputs(model),
    signal,
    look,
    load,
  });
  const consequence = h("p", {}, "Its state, rows and incidents are removed for good.");
  return [
    heading(
      id,
      [origin, view.live],
      targetPicker(model.targets, target),
      button("Reset", () => reset(path)),
      deleteButton({ what: `the session ${id}`, consequence, path, then: "#/sessions" }),
    ),
    view.main,
    h("div.columns.wide", {}, view.incidents, card({ title: "Send a row" }, example(path, model))),
  ];
}

/** The latest rows of a session's first target. */
export async function sessionFrame(session, signal) {
  const history = await get(v1`sessions/${session.id}/history`, { limit: SPOTLIGHT_ROWS }, signal);
  const [target] = Object.keys(history.prediction);
  return pastAndAhead({ target, coverage: session.options.coverage }, pastRows(history, target));
}

/** Each row beside the forecast that it was judged against. */
function pastRows(history, target, lastSeq = Infinity) {
  const kept = [...history.seq.keys()].filter(
    (at) => history.accepted[at] && history.seq[at] <= lastSeq,
  );
  const pick = (column) => kept.map((at) => column[at]);
  const { value, lower, upper } = history.judged_against[target];
  return {
    position: pick(history.seq),
    time: pick(history.time),
    actual: pick(history.values[target]),
    alert: pick(history.alert),
    reason: pick(history.reason),
    value: pick(value),
    lower: pick(lower),
    upper: pick(upper),
  };
}

function summary(
  { seq, ready, alert, anomaly_score, prediction, recent_error, stepped_at },
  target,
) {
  const state = !seq ? "waiting" : ready ? "normal" : "warming up";
  return [
    streamStats({
      state,
      alert,
      score: anomaly_score,
      next: prediction[target],
      error: recent_error[target],
    }),
    stat("Rows", count(seq), seq ? `the last came ${ago(stepped_at)}` : "none has come yet"),
  ];
}

function example(path, model) {
  const values = Object.fromEntries(
    [...(model.inputs ?? []), ...model.targets].map((name) => [name, 42]),
  );
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const lines = [
    `curl ${new URL(`${path}/step`, location.href)}`,
    currentKey() && '-H "Authorization: Bearer $ADESN_API_KEY"',
    `-d ${quoted(JSON.stringify({ values }))}`,
  ];
  return h("pre", { tabindex: 0 }, lines.filter(Boolean).join(" \\\n  "));
}

function reset(path) {
  const submit = () =>
    post(`${path}/reset`, {}).then(() => navigate(location.hash, { replace: true }));
  const body = h("p", {}, "It starts again from row 0, and forgets its rows and incidents.");
  ask({ title: "Reset this session?", body, label: "Reset", kind: "danger", submit });
}
