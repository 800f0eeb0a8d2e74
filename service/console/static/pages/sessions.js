// Every session, the most anomalous first.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import { navigate, route } from "../lib/router.js";
import { ask } from "../ui/dialog.js";
import { field, nameInput } from "../ui/fields.js";
import { listing } from "../ui/listing.js";
import { badge, card, heading, link, score } from "../ui/parts.js";
import { empty, keepLive } from "../ui/states.js";
import { sessionFrame } from "./session.js";
import { spotlight } from "./spotlight.js";

const sessionBadge = ({ alert, seq }) => badge(alert ? "alert" : seq ? "normal" : "waiting");
const sessionLink = ({ id }) => link(route`sessions/${id}`, id);

export async function sessionsPage(visit) {
  const model = visit.query.get("model");
  const list = listing(visit, {
    path: "v1/sessions",
    filter: { order: "anomaly", model },
    columns: [
      ["Session", sessionLink],
      ["State", sessionBadge, "short"],
      ["Anomaly score", (session) => score(session.anomaly_score), "short"],
      [
        "Model",
        (session) => link(route`models/${session.model}?version=${session.version}`, session.model),
      ],
      ["Rows", (session) => count(session.seq), "number"],
      ["Last row", (session) => ago(session.stepped_at), "short"],
    ],
    nothing: () =>
      empty(
        "No sessions yet",
        h(
          "p",
          {},
          "A session takes rows as they happen, and answers each with a forecast. Open one from a model's page.",
        ),
        h("a.button.primary", { href: "#/models" }, "Choose a model"),
      ),
  });
  const charts = spotlight(visit.signal, {
    title: (session) => [sessionLink(session), sessionBadge(session)],
    frame: (session) => sessionFrame(session, visit.signal),
  });
  const refresh = async () =>
    charts.show((await list.refresh()).filter((session) => session.seq > 0));
  const live = await keepLive(visit.signal, refresh);
  return [
    heading(model ? `Sessions of ${model}` : "Sessions", ["Most anomalous first", live]),
    charts.element,
    card({}, list.element),
  ];
}

export function openSession(model) {
  const id = Object.assign(nameInput(), { required: false });
  const submit = async () => {
    const session = await post("v1/sessions", { model, id: id.value || null });
    navigate(route`sessions/${session.id}`);
  };
  const body = field(
    "Session name",
    id,
    "Left empty, one is made up. The session carries on from the last training row.",
  );
  ask({ title: "Open a session", body, label: "Open", submit });
}
