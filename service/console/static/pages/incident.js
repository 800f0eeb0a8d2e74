// One incident, live. A page's link leads here.

import { timeline } from "../charts/timeline.js";
import { get, v1 } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment, number, words } from "../lib/format.js";
import { route } from "../lib/router.js";
import { card, heading, labels, link, stat, update } from "../ui/parts.js";
import { keepLive, notice } from "../ui/states.js";

export async function incidentPage({ names: [id], signal }) {
  const path = v1`incidents/${id}`;
  const chart = timeline({ label: "Values and what was expected", signal });
  const [reason, figures] = [h("div"), h("div.stats")];
  let incident, drawn;

  async function refresh() {
    incident = await get(path, {}, signal);
    update(reason, incident.reason && notice("info", incident.reason));
    update(figures, stats(incident));
    const rows = await get(`${path}/rows`, {}, signal);
    const standing = JSON.stringify(rows);
    if (standing !== drawn) chart.show(frame(rows));
    drawn = standing;
  }

  const live = await keepLive(signal, refresh);
  const { watch, series, session } = incident;
  return [
    heading(`Incident in ${incident.target}`, [
      watch && link(route`watches/${watch}`, `Watch ${watch}`),
      watch && link(route`watches/${watch}/series/${series}`, "Its series"),
      session && link(route`sessions/${session}`, `Session ${session}`),
      Object.keys(incident.labels).length > 0 && labels(incident.labels),
      live,
    ]),
    reason,
    figures,
    card({ title: "Around the incident", hint: "Times are in UTC." }, chart.element),
  ];
}

function stats({ state, severity, muted, value, expected, peak, first_time, last_time }) {
  const open = state === "open";
  return [
    stat(
      "State",
      open && !muted ? h("span.alarm", {}, "Open") : words(state),
      muted ? `${severity}, muted` : severity,
    ),
    stat(open ? "Value" : "Last value", number(value), `expected ${number(expected)}`),
    stat("Peak", number(peak.value), `expected ${number(peak.expected)}`),
    stat("Start", moment(first_time), !open && last_time && `until ${moment(last_time)}`),
  ];
}

function frame({ time, value, expected, alert }) {
  const timed = time.every(Boolean);
  return {
    x: time.map((each, at) => (timed ? Date.parse(each) : at + 1)),
    timed,
    lines: [
      { name: "Value", tint: "actual", width: 1.2, min: value, max: value },
      { name: "Expected", tint: "second", min: expected, max: expected },
    ],
    alert,
  };
}
