// Every model.

import { upload, v1 } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { navigate, route } from "../lib/router.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { field, nameInput } from "../ui/fields.js";
import { listing } from "../ui/listing.js";
import { badge, card, heading, link } from "../ui/parts.js";
import { empty } from "../ui/states.js";

export async function modelsPage(visit) {
  const list = listing(visit, {
    path: "v1/models",
    columns: [
      ["Name", (model) => link(route`models/${model.name}`, model.name)],
      ["Predicts", (model) => model.targets.join(", ")],
      ["Version", (model) => model.version ?? badge("untrained"), "number"],
      ["Created", (model) => ago(model.created_at), "short"],
    ],
    nothing: () =>
      empty(
        "No models yet",
        h("p", {}, "A model is trained on a dataset."),
        h("a.button.primary", { href: "#/datasets" }, "Upload a file"),
      ),
  });
  await list.refresh();
  const importing = button("Import", () => importModel(visit.signal), { symbol: "upload" });
  return [
    heading("Models", ["Each keeps its numbered versions"], importing),
    card({}, list.element),
  ];
}

function importModel(signal) {
  const [file, name] = [h("input", { type: "file", required: true }), nameInput()];
  const submit = async () => {
    await upload(v1`models/${name.value}/versions`, {}, file.files[0], signal);
    navigate(route`models/${name.value}`);
  };
  const body = [
    field("File", file, "A version that was downloaded from an ADESN server."),
    field("Model name", name, "If the model exists, this becomes its next version."),
  ];
  ask({ title: "Import a model", body, label: "Import", submit });
}
