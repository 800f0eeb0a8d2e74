// Trainings and backtests, newest first.

import { h } from "../lib/dom.js";
import { ago, duration, percent, words } from "../lib/format.js";
import { route } from "../lib/router.js";
import { listing } from "../ui/listing.js";
import { badge, card, heading, link } from "../ui/parts.js";
import { empty, keepLive } from "../ui/states.js";

const KINDS = { train: "Training", backtest: "Backtest" };

export const jobTitle = ({ kind, model }) =>
  (KINDS[kind] ?? words(kind)) + (model ? ` of ${model}` : "");

const took = ({ started_at, finished_at }) =>
  started_at && finished_at
    ? duration(Math.round((new Date(finished_at) - new Date(started_at)) / 100) / 10)
    : "–";

export async function jobsPage(visit) {
  const model = visit.query.get("model");
  const list = listing(visit, {
    path: "v1/jobs",
    filter: { model },
    columns: [
      ["Job", (job) => link(route`jobs/${job.id}`, jobTitle(job))],
      [
        "State",
        (job) => [badge(job.state), job.state === "running" && ` ${percent(job.progress, 0)}`],
        "short",
      ],
      ["Version", (job) => job.version ?? "–", "number"],
      ["Took", took, "number"],
      ["Submitted", (job) => ago(job.created_at), "short"],
    ],
    nothing: () => empty("No jobs", h("p", {}, "Trainings and backtests are listed here.")),
  });
  const live = await keepLive(visit.signal, list.refresh);
  return [
    heading(model ? `Jobs of ${model}` : "Jobs", ["Newest first", live]),
    card({}, list.element),
  ];
}
