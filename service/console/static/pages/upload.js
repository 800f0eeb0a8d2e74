// Sending a file, and settling what the server could not tell from its content.

import { loadPlotly } from "../charts/plot.js";
import { upload } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { navigate, route } from "../lib/router.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { optionFields, optionsOf } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { card } from "../ui/parts.js";
import { problem } from "../ui/states.js";
import { exampleFile } from "./example.js";

const PATH = "v1/datasets";

// The latest upload, so that it can be read again in another way.
let latest = null;

async function store(file, options, signal, onProgress) {
  const dataset = await upload(
    PATH,
    { ...options, name: file.name.slice(0, 200) },
    file,
    signal,
    onProgress,
  );
  latest = { id: dataset.id, file, options };
  navigate(route`datasets/${dataset.id}`);
}

export function uploader(dropped, signal) {
  const input = h("input", { type: "file", hidden: true });
  input.onchange = () => {
    if (input.files.length) send(input.files[0]);
    input.value = "";
  };
  const choose = button("Choose a file", () => input.click(), { kind: "primary" });
  const invitation = [
    icon("upload"),
    h("h2", {}, "Drop a file here"),
    h(
      "p",
      {},
      "CSV, Excel, JSON or Parquet, as Grafana, Prometheus, InfluxDB or a historian saved it.",
    ),
    h(
      "div.actions",
      {},
      choose,
      button("Try an example", () => send(exampleFile())),
      input,
    ),
  ];
  const zone = h("div.dropzone", {}, invitation);
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  const trouble = h("div");

  async function send(file, options = {}) {
    const cancelling = new AbortController();
    const stop = AbortSignal.any([signal, cancelling.signal]);
    const bar = h("progress", { "aria-label": "Upload" });
    const status = h("p", { role: "status" }, "Sending…");
    fill(
      zone,
      h("h2", {}, file.name),
      bar,
      status,
      button("Cancel", () => cancelling.abort()),
    );
    fill(trouble);
    loadPlotly().catch(() => {}); // A head start. The chart reports a failure.
    try {
      await store(file, options, stop, (share) => {
        if (share < 1) return (bar.value = share);
        bar.removeAttribute("value");
        fill(status, "Reading…");
      });
    } catch (error) {
      fill(zone, invitation);
      if (stop.aborted) return;
      const remedy =
        error.status === 422 && (await remedies(error, options, (chosen) => send(file, chosen)));
      fill(trouble, card({ title: `${file.name} was not read` }, problem(error), remedy));
      trouble.scrollIntoView({ block: "nearest" });
    }
  }

  if (dropped) send(dropped);
  return [zone, trouble];
}

async function readingOptions(given) {
  const schemas = await optionsOf(PATH);
  schemas.delete("name");
  return { schemas, form: optionFields(schemas, [...schemas.keys()], given) };
}

/** A button for each `option=value` that the message offers, and a form with every option. */
async function remedies(error, given, retry) {
  const { schemas, form } = await readingOptions(given);
  const offers = [...schemas].flatMap(([name, schema]) =>
    (schema.enum ?? [])
      .filter((value) => error.message.includes(`${name}=${value}`))
      .map((value) =>
        button(`Use ${name}=${value}`, () => retry({ ...given, [name]: value }), {
          kind: "primary",
        }),
      ),
  );
  const named = [...schemas.keys()].some((name) => error.message.includes(name));
  const again = h(
    "div.actions",
    {},
    button("Read again", () => retry(form.values())),
  );
  return [
    offers.length > 0 && h("div.actions", {}, offers),
    h(
      "details",
      { open: named && !offers.length },
      h("summary", {}, "Reading options"),
      h("div.stack", {}, form.element, again),
    ),
  ];
}

export function readAgainButton(dataset, signal) {
  if (latest?.id !== dataset.id) return null;
  const { file, options } = latest;
  return button("Read differently…", async () => {
    const { form } = await readingOptions(options);
    const body = [h("p", {}, "The result is stored as a new dataset."), form.element];
    ask({
      title: "Reading options",
      body,
      label: "Read again",
      submit: () => store(file, form.values(), signal),
    });
  });
}
