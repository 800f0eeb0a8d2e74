// Frames that show actual values against a forecast and its band.

import { percent } from "../lib/format.js";

/** `actual` and `forecast` are {min, max}. */
export const judged = ({ target, coverage, actual, forecast, lower, upper }) => ({
  lines: [
    { name: target, tint: "actual", width: 1.2, ...actual },
    { name: "Forecast", tint: "accent", ...forecast },
  ],
  band: { name: coverage ? `${percent(coverage, 2)} band` : "Band", lower, upper },
});

/**
 * Single rows, `{position, time, actual, value, lower, upper, alert, reason}`, and after them
 * `ahead`, a forecast of the target with its `time`, if there is one.
 */
export function pastAndAhead({ target, coverage }, past, ahead) {
  const steps = ahead?.value.length ?? 0;
  const times = [...(past.time ?? [null]), ...(ahead?.time ?? [])];
  const timed = times.every(Boolean);
  const last = past.position?.at(-1) ?? 0;
  const x = timed
    ? times.map(Date.parse)
    : [...past.position, ...Array.from({ length: steps }, (_, at) => last + at + 1)];
  const joined = (name) => [
    ...(past[name] ?? past.actual.map(() => null)),
    ...(ahead?.[name] ?? []),
  ];
  const exact = (values) => ({ min: values, max: values });
  const [actual, forecast] = [exact(past.actual), exact(joined("value"))];
  return {
    ...judged({
      target,
      coverage,
      actual,
      forecast,
      lower: joined("lower"),
      upper: joined("upper"),
    }),
    x,
    timed,
    alert: past.alert,
    reason: past.reason,
    shade: steps > 0 && { name: "Ahead", from: x.at(-steps - 1) ?? x[0], to: x.at(-1) },
  };
}
