// Form fields. Those for the API's options are made from its OpenAPI document, so none can drift.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";

let lastId = 0;
let openapi;

export function field(label, control, hint) {
  control.id = `field-${++lastId}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("p.hint", { id: `${control.id}-hint` }, hint);
  return h("div.field", {}, h("label", { for: control.id }, label), control, help);
}

export const checkbox = (label, input) => h("label.check", {}, input, label);

/** `choices` is a list of [value, text]. */
export const select = (choices, chosen, attributes = {}) =>
  h(
    "select",
    attributes,
    choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );

/** The schemas, by name, of the query parameters and body fields that a POST route takes. */
export async function optionsOf(path) {
  openapi ??= await get("openapi.json");
  const resolve = (schema) => {
    if (schema.$ref)
      return { ...openapi.components.schemas[schema.$ref.split("/").pop()], ...schema };
    return schema.anyOf ? { ...resolve(schema.anyOf[0]), ...schema } : schema;
  };
  const { parameters = [], requestBody } = openapi.paths[`/${path}`].post;
  const body = resolve(requestBody.content["application/json"]?.schema ?? {}).properties ?? {};
  const query = parameters
    .filter((each) => each.in === "query")
    .map((each) => [each.name, each.schema]);
  return new Map(
    [...query, ...Object.entries(body)].map(([name, schema]) => [name, resolve(schema)]),
  );
}

/** Fields for some of those options. `values` gives the ones that were filled in. */
export function optionFields(schemas, names, given = {}) {
  const controls = names.map((name) => [name, control(schemas.get(name), given[name])]);
  const fields = controls.map(([name, input]) =>
    field(
      words(name),
      input,
      schemas
        .get(name)
        .description?.split("`")
        .map((part, at) => (at % 2 ? h("code", {}, part) : part)),
    ),
  );
  const values = () =>
    Object.fromEntries(
      controls
        .filter(([, input]) => input.value !== "")
        .map(([name, input]) => [name, parse(schemas.get(name), input.value)]),
    );
  return { element: h("div.fields", {}, fields), values };
}

function control(schema, value) {
  const choices = schema.type === "boolean" ? [true, false] : schema.enum;
  if (choices) {
    const unset = ["", schema.default == null ? "Automatic" : `Default (${schema.default})`];
    return select([unset, ...choices.map((choice) => [choice, String(choice)])], value);
  }
  // A number's input would refuse "20%".
  const alsoText = schema.anyOf?.some((each) => each.type === "string");
  const step = alsoText ? undefined : { number: "any", integer: 1 }[schema.type];
  const placeholder = schema.type === "array" ? "Separated by commas" : schema.default;
  return h("input", {
    type: step ? "number" : "text",
    step,
    placeholder,
    value,
    spellcheck: "false",
  });
}

// What is no number is sent as it was typed, and the server says what is wrong with it.
function parse(schema, text) {
  if (schema.type === "array")
    return text.split(",").map((part) => parse(schema.items, part.trim()));
  if (schema.type === "boolean") return text === "true";
  return ["number", "integer"].includes(schema.type) && text && Number.isFinite(+text)
    ? +text
    : text;
}

export const nameInput = () =>
  h("input", {
    required: true,
    spellcheck: "false",
    autocomplete: "off",
    pattern: "\\w[\\w.:@\\-]{0,127}",
    title: "Letters, digits and _ . : @ -, with no spaces.",
  });
