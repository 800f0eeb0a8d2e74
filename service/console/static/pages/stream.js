// What the live pages of a session and of a watched series have in common.

import { timeline } from "../charts/timeline.js";
import { h } from "../lib/dom.js";
import { besideLastValue, count, moment, number, words } from "../lib/format.js";
import { route } from "../lib/router.js";
import { badge, card, link, stat, table, update } from "../ui/parts.js";
import { empty, keepLive } from "../ui/states.js";
import { horizonControls } from "./ahead.js";

export const STREAM_ROWS = 500;

/**
 * Each round, `look()` resolves to `{mark, stats}`. When the mark or the controls have changed,
 * `load(forecastQuery)` resolves to `{frame, crossing, incidents}`.
 */
export async function streamView({ target, step, oneStep, signal, look, load }) {
  const chart = timeline({ label: `Latest rows of ${target}`, signal });
  const controls = horizonControls({
    step,
    rows: STREAM_ROWS,
    oneStep,
    onchange: () => refresh().catch(chart.fail),
  });
  const [figures, list] = [h("div.stats"), h("div.bounded")];
  let drawn;

  async function refresh() {
    const [{ mark, stats }, asked] = [await look(), controls.query()];
    update(figures, stats);
    const standing = JSON.stringify([mark, asked]);
    if (standing === drawn) return;
    const { frame, crossing, incidents } = await load(asked);
    chart.show({ ...frame, level: asked.threshold });
    controls.tell(crossing);
    update(list, incidentTable(incidents));
    drawn = standing;
  }

  const title = "Latest rows and forecast";
  return {
    live: await keepLive(signal, refresh),
    main: [
      figures,
      card(
        { title, hint: "Times are in UTC.", tools: controls.tools },
        chart.element,
        controls.note,
      ),
    ],
    incidents: card({ title: "Incidents" }, list),
  };
}

export const streamStats = ({ state, alert, score, next, error }) => [
  stat(
    "State",
    alert ? h("span.alarm", {}, "Alerting") : words(state),
    score != null && `anomaly score ${number(score, 2)}`,
  ),
  stat(
    "Next value",
    number(next?.value),
    next && `between ${number(next.lower)} and ${number(next.upper)}`,
  ),
  stat("Recent error", number(error?.mae), besideLastValue(error?.mae, error?.last_value_mae)),
];

function incidentTable(incidents) {
  if (!incidents.length)
    return empty("No alerts", h("p", {}, "Runs of rows that alert are listed here."));
  const when = (time, seq) => (time ? moment(time) : `Row ${count(seq)}`);
  return table(
    [
      [
        "Start",
        (each) => link(route`incidents/${each.id}`, when(each.first_time, each.first_seq)),
        "short",
      ],
      [
        "End",
        (each) => (each.ongoing ? badge("ongoing") : when(each.last_time, each.last_seq)),
        "short",
      ],
      ["Peak score", (each) => number(each.peak_score, 2), "number"],
      ["Reason", (each) => each.reason],
    ],
    incidents,
  );
}
