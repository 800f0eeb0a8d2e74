// Numbers and times, for reading.

const NONE = "–";
const SPANS = [
  ["year", 31_536_000],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

export const count = (value) => value.toLocaleString("en");
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share, digits = 1) =>
  share == null ? NONE : `${+(100 * share).toFixed(digits)}%`;

export function number(value, digits = 4) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  const whole = size >= 10 ** digits;
  return value.toLocaleString(
    "en",
    whole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits },
  );
}

/** RFC 3339 text or epoch milliseconds, in UTC. */
export function moment(time) {
  if (time == null) return NONE;
  return new Date(time)
    .toISOString()
    .replace("T", " ")
    .replace(/(:00)?\.000Z|Z/, "");
}

export function duration(seconds) {
  const [unit, size] =
    SPANS.find(([, size]) => seconds >= 2 * size || seconds === size) ?? SPANS.at(-1);
  return `${number(seconds / size, 3)} ${unit}${seconds === size ? "" : "s"}`;
}

export function ago(time) {
  if (time == null) return "never";
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [unit, size] = SPANS.find(([, size]) => seconds >= size) ?? [];
  return seconds < 5 ? "just now" : `${plural(Math.floor(seconds / size), unit)} ago`;
}

/** "time_column" as "Time column". */
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** An error beside a simpler forecast's, as "42% lower". */
export function versus(error, baseline) {
  if (error == null || !baseline) return NONE;
  const ratio = error / baseline;
  if (ratio >= 2) return `${number(ratio, 2)}× higher`;
  const change = Math.min(99, Math.round(100 * Math.abs(1 - ratio)));
  return change ? `${change}% ${ratio < 1 ? "lower" : "higher"}` : "the same";
}

export function besideLastValue(error, baseline) {
  const change = versus(error, baseline);
  if (change === NONE) return "";
  return `${change} ${change === "the same" ? "as" : "than"} repeating the last value`;
}

/** Text as a name that the API accepts. */
export function slug(text) {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return (
    plain
      .replace(/[^a-z0-9_]+/g, "-")
      .slice(0, 48)
      .replace(/^-|-$/g, "") || "model"
  );
}
