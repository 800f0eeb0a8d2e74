// A job: its progress while it runs, and then what it made.

import { get, post, remove, v1 } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { finished, followJob } from "../lib/live.js";
import { navigate, route } from "../lib/router.js";
import { button, deleteButton } from "../ui/buttons.js";
import { card, heading, link } from "../ui/parts.js";
import { notice, problem } from "../ui/states.js";
import { backtestView } from "./backtest.js";
import { jobTitle } from "./jobs.js";

/** `state.dataset` is set when the user has just started a training, which a backtest follows. */
export async function jobPage({ names: [id], query, state, signal }) {
  const job = await get(v1`jobs/${id}`, {}, signal);
  if (job.state === "succeeded" && job.kind === "backtest") {
    return backtestView(job, query, signal, deleteJobButton(job));
  }
  if (job.state === "succeeded" && state?.dataset && !job.model_deleted) {
    await startBacktest(job.model, job.version, state.dataset, signal, { replace: true });
    return [];
  }
  const model = job.model_deleted
    ? "Its model has been deleted"
    : job.model && link(route`models/${job.model}`, "Open the model");
  return [
    heading(jobTitle(job), [h("code", {}, id), model], finished(job) && deleteJobButton(job)),
    card({}, finished(job) ? outcome(job, state) : progress(job, state, signal)),
  ];
}

export async function startBacktest(model, version, dataset, signal, how) {
  const job = await post(v1`models/${model}/backtest`, { dataset, version });
  if (!signal.aborted) navigate(route`jobs/${job.id}`, how);
}

const deleteJobButton = (job) =>
  deleteButton({
    what: job.kind === "backtest" ? "this backtest" : "this job",
    consequence: h("p", {}, "Its record and results are removed for good. The model stays."),
    path: v1`jobs/${job.id}`,
    then: "#/jobs",
  });

function progress(job, state, signal) {
  const bar = h("progress", { "aria-label": "Progress" });
  const [share, status] = [h("strong.figure"), h("p", { role: "status" })];
  const say = (text) => status.textContent === text || fill(status, text);
  const doing = {
    train: "Trying each η and fitting the readout…",
    backtest: "Replaying the rows one by one…",
  };

  function show(now) {
    if (now.progress > 0) bar.value = now.progress;
    fill(share, percent(now.progress, 0));
    say(now.state === "queued" ? "Waiting for a worker…" : (doing[now.kind] ?? "Running…"));
  }

  const cancel = button("Cancel", () => post(v1`jobs/${job.id}/cancel`));
  const element = h(
    "div.waiting",
    {},
    share,
    bar,
    status,
    cancel,
    h("p.hint", {}, "The job goes on if you leave this page."),
  );
  show(job);
  followJob(job.id, signal, show, () => say("Reconnecting…")).then(
    () => signal.aborted || navigate(location.hash, { replace: true, state }),
    (error) => fill(element, problem(error)),
  );
  return element;
}

function outcome(job, state) {
  if (job.state === "succeeded") {
    const report =
      job.version &&
      !job.model_deleted &&
      link(route`models/${job.model}?version=${job.version}`, `See version ${job.version}.`);
    return notice("good", "The job has finished. ", report);
  }
  const back = async () => {
    if (state.fresh && !job.model_deleted && (await get(v1`models/${job.model}`)).version == null)
      await remove(v1`models/${job.model}`);
    navigate(route`datasets/${state.dataset}`);
  };
  const label = state?.fresh ? "Discard the model and go back" : "Back to the dataset";
  return [
    job.state === "failed"
      ? problem({ message: job.error })
      : notice("info", "The job was cancelled."),
    state?.dataset && h("div.actions", {}, button(label, back, { kind: "primary" })),
  ];
}
