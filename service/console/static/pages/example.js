// Generated data to try the console with: a server's load, with a daily cycle and two faults.

const STEP_MS = 15 * 60_000;
const DAY = 96;
const ROWS = 12 * DAY;
const FAULTS = { 500: 26, 790: -38 };

export function exampleFile() {
  let seed = 7;
  const uniform = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const noise = () => 2 * (uniform() + uniform() + uniform() - 1.5);
  const start = (Math.floor(Date.now() / STEP_MS) - ROWS) * STEP_MS;
  const lines = ["time,cpu_percent,requests_per_second"];
  for (let row = 0; row < ROWS; row++) {
    const angle = (2 * Math.PI * row) / DAY;
    const demand = 1 + 0.42 * Math.sin(angle) + 0.16 * Math.sin(2 * angle + 1);
    const fault = FAULTS[row] ?? 0;
    const [cpu, requests] = [44 * demand + fault + 1.3 * noise(), 820 * demand + 24 * noise()];
    lines.push(
      [new Date(start + row * STEP_MS).toISOString(), cpu.toFixed(1), requests.toFixed(0)].join(),
    );
  }
  return new File([`${lines.join("\n")}\n`], "example.csv");
}
