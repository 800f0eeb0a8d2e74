// Forecasts of many steps, and the controls for their horizon and threshold.

import { pastAndAhead } from "../charts/frames.js";
import { timeline } from "../charts/timeline.js";
import { get, v1 } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, moment, plural } from "../lib/format.js";
import { select } from "../ui/fields.js";
import { card } from "../ui/parts.js";

const MOST_PAST_ROWS = 2000;

/** Beyond one step, such a model needs those inputs' future values. */
export const hasOutsideInputs = ({ inputs, targets }) =>
  (inputs ?? []).some((name) => !targets.includes(name));

/**
 * The horizon starts at a quarter of `rows` or less. `query()` gives a forecast's parameters, and
 * `tell` puts its reply's crossing in words.
 */
export function horizonControls({ step, rows, oneStep, onchange }) {
  const spans = step
    ? [600, 3600, 21_600, 86_400, 604_800].map((seconds) => Math.round(seconds / step))
    : [];
  const natural = spans.filter((steps) => steps >= 5 && steps <= 2016);
  const choices = oneStep ? [1] : natural.length > 1 ? natural : [12, 48, 200];
  const fitting = choices.findLast((steps) => steps <= Math.min(300, rows / 4)) ?? choices[0];
  const text = (steps) => `${step ? duration(steps * step) : plural(steps, "step")} ahead`;
  const horizon = select(
    choices.map((steps) => [steps, text(steps)]),
    fitting,
    { "aria-label": "Horizon", onchange },
  );
  const threshold = h("input.narrow", {
    type: "number",
    step: "any",
    placeholder: "Threshold",
    "aria-label": "Threshold",
    onchange,
  });
  const note = h(
    "p.hint",
    { role: "status" },
    oneStep && "To look further ahead, send the inputs' future values to the API.",
  );
  const query = () => ({
    horizon: +horizon.value,
    threshold: threshold.value === "" ? null : +threshold.value,
  });
  const tell = (crossing) =>
    oneStep || note.textContent === inWords(crossing) || fill(note, inWords(crossing));
  return { tools: [threshold, horizon], note, query, tell };
}

function inWords(crossing) {
  if (!crossing) return "";
  const when = ({ step, time }) =>
    typeof time === "string" ? `at ${moment(time)}` : `in ${plural(step, "step")}`;
  if (!crossing.band) return "Neither the forecast nor its band reaches the threshold.";
  const forecast = crossing.forecast
    ? `reaches the threshold ${when(crossing.forecast)}`
    : "does not reach the threshold";
  return `The forecast ${forecast}; its band does ${when(crossing.band)}.`;
}

/** What a version expects after its training rows, which are the last rows of `dataset`. */
export function aheadCard({ model, version, dataset, target, signal }) {
  const chart = timeline({ label: `Forecast of ${target}`, signal, still: true });
  const onchange = () => refresh().catch(chart.fail);
  const controls = horizonControls({
    step: version.step_seconds,
    rows: version.rows,
    oneStep: hasOutsideInputs(model),
    onchange,
  });
  let latest = 0;

  async function refresh() {
    const [turn, query] = [++latest, controls.query()];
    const offset = Math.max(
      0,
      dataset.rows - Math.min(Math.max(2 * query.horizon, 48), MOST_PAST_ROWS),
    );
    const [rows, forecast] = await Promise.all([
      get(v1`datasets/${dataset.id}/values`, { column: target, offset }, signal),
      get(v1`models/${model.name}/versions/${version.version}/forecast`, query, signal),
    ]);
    if (turn !== latest) return;
    const actual = rows.values[target];
    const past = { actual, time: rows.time, position: actual.map((_, at) => offset + at + 1) };
    const frame = pastAndAhead({ target, coverage: model.coverage }, past, {
      time: forecast.time,
      ...forecast.prediction[target],
    });
    controls.tell(forecast.crossing?.[target]);
    await chart.show({ ...frame, level: query.threshold });
  }

  onchange();
  chart.element.classList.add("small");
  return card(
    { title: "Forecast", hint: "From the last row on.", tools: controls.tools },
    chart.element,
    controls.note,
  );
}
