// Keeping a page up to date, for as long as it is shown.

import { ApiError, request, v1 } from "./api.js";

const PAUSE_MS = 2000;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function visible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

/** Repeats `refresh`, passing `report` each round's error or null. A lasting error ends it. */
export async function poll(signal, refresh, report) {
  for (let took = 0; ;) {
    // A slow server is asked less often.
    await pause(Math.max(PAUSE_MS, 4 * took));
    await visible();
    if (signal.aborted) return;
    const began = performance.now();
    const error = await refresh().then(
      () => null,
      (thrown) => thrown,
    );
    if (signal.aborted) return;
    report(error);
    if (error && !error.passing) return;
    took = Math.min(performance.now() - began, 5000);
  }
}

export const finished = (job) => !["queued", "running"].includes(job.state);

/** Resolves to the finished job. A broken stream, as when the server restarts, is opened again. */
export async function followJob(id, signal, onChange, onTrouble) {
  for (;;) {
    try {
      for await (const job of events(v1`jobs/${id}/events`, signal)) {
        if (finished(job)) return job;
        onChange(job);
      }
    } catch (error) {
      if (signal.aborted || (error instanceof ApiError && !error.passing)) throw error;
      onTrouble();
    }
    await pause(1000);
  }
}

// EventSource cannot send the key.
async function* events(path, signal) {
  const response = await request("GET", path, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
