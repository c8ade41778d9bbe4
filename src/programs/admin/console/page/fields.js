// The controls of a form. The console judges what they hold.

import { element } from "./dom.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} title
 * @property {string} description
 * @property {string | null} hint
 * @property {boolean} required
 * @property {string | boolean | string[] | null} default
 * @property {"text" | "word" | "boolean" | "one" | "many"} kind
 * @property {{value: string | boolean | null, title: string}[]} choices
 *
 * @typedef {{name: string, node: HTMLElement, read: () => unknown}} Control
 */

const YES_NO = [
  { value: true, title: "Yes" },
  { value: false, title: "No" },
];

let groups = 0;

/**
 * @param {Field} field
 * @returns {Control}
 */
export function control(field) {
  const hint = field.hint && element("span", { class: "muted" }, ` (${field.hint})`);
  const title = [field.title, field.required && field.default === null && " *", hint];
  const description = field.description && element("p", { class: "description muted" }, field.description);
  if (field.kind === "text" || field.kind === "word") {
    const input = field.kind === "text" ? element("textarea", { rows: "1" }) : element("input");
    input.value = String(field.default ?? "");
    input.ariaRequired = String(field.required);
    const node = element("label", { class: "field" }, element("span", {}, title), description, input);
    return { name: field.name, node, read: () => input.value };
  }
  const { labels, read } = options(field);
  const node = element("fieldset", { class: `field ${field.kind}` }, element("legend", {}, title), description, labels);
  return { name: field.name, node, read };
}

/** @param {Field} field */
function options(field) {
  const isMany = field.kind === "many";
  const offered = field.kind === "boolean" ? YES_NO : field.choices;
  const canBeEmpty = isMany || field.required || offered.some((choice) => choice.value === "");
  // A radio button cannot be unticked.
  const choices = canBeEmpty ? offered : [...offered, { value: null, title: "No choice" }];
  const preset = /** @type {unknown[]} */ ([field.default].flat());
  const attributes = { type: isMany ? "checkbox" : "radio", name: `group${groups++}` };
  const inputs = choices.map(({ value }) => element("input", { ...attributes, checked: preset.includes(value) }));
  const labels = choices.map(({ title }, at) => element("label", {}, inputs[at], element("span", {}, title)));
  const read = () => {
    const ticked = choices.filter((_, at) => inputs[at].checked).map((choice) => choice.value);
    return isMany ? ticked : (ticked[0] ?? null);
  };
  return { labels: element("div", { class: "options" }, labels), read };
}
