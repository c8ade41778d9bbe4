// Builds elements, and tells and asks the owner.
//
// Invariant: a string becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | null | false | undefined} Child */

/**
 * An attribute that is `false` or `null` is left out, as is such a child.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | null>} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null) made.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat()) {
    if (child) made.append(child);
  }
  return made;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} view */
export function focusHeading(view) {
  byId(view).querySelector("h1")?.focus({ preventScroll: true });
}

/**
 * What a form holds, by name.
 * @param {HTMLElement} form
 */
export function valuesOf(form) {
  const entries = [...new FormData(/** @type {HTMLFormElement} */ (form))];
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim()]));
}

/**
 * Runs `action` on a click, one at a time, and shows its failure. The button stays enabled, so it keeps the focus.
 * @template {HTMLElement} Target
 * @param {Target} target
 * @param {() => Promise<unknown>} action
 */
export function onClick(target, action) {
  target.addEventListener("click", async () => {
    if (target.ariaBusy) return;
    target.ariaBusy = "true";
    await action().catch(complain);
    target.ariaBusy = null;
  });
  return target;
}

/**
 * @param {string} label
 * @param {Record<string, string | boolean | null>} attributes
 * @param {() => Promise<unknown>} action
 */
export function button(label, attributes, action) {
  return onClick(element("button", { type: "button", ...attributes }, label), action);
}

/**
 * @param {string} text
 * @param {string} [tone] `good`, `bad`, `warn` or `info`
 */
export function badge(text, tone = "") {
  return element("span", { class: `badge ${tone}` }, text);
}

/**
 * Labelled values. Each item has an element of its own, so that none can pass for a label.
 * @param {[string, string[]][]} facts
 */
export function factList(facts) {
  const rows = facts.map(([label, items]) => {
    const values = items.map((item) => element("div", {}, item));
    return element("div", { "data-fact": label }, element("dt", {}, label), element("dd", {}, values));
  });
  return element("dl", { class: "facts" }, rows);
}

/**
 * Fills a `datalist`.
 * @param {string} id
 * @param {Iterable<string>} values
 */
export function suggest(id, values) {
  byId(id).replaceChildren(...[...values].map((value) => element("option", { value })));
}

const TIME_FORMAT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

/** @param {Date} date */
export function timeOf(date) {
  if (Number.isNaN(date.getTime())) return element("time");
  return element("time", { datetime: date.toISOString(), title: date.toString() }, TIME_FORMAT.format(date));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
}

const TOAST_MILLISECONDS = 8000;
let toastTimer = 0;

/**
 * Shows a remark for a while. A failure stays until it is dismissed or replaced.
 * @param {string} text
 * @param {"good" | "bad"} [tone]
 */
export function tell(text, tone = "good") {
  const close = button("×", { class: "quiet", "aria-label": "Dismiss" }, async () => dismiss());
  byId("toast").className = `toast ${tone}`;
  byId("toast").replaceChildren(element("span", {}, text), close);
  clearTimeout(toastTimer);
  if (tone === "good") toastTimer = setTimeout(dismiss, TOAST_MILLISECONDS);
}

export function dismiss() {
  byId("toast").replaceChildren();
}

/** @param {unknown} error */
export function complain(error) {
  tell(sentence(error), "bad");
}

/**
 * Asks before something that cannot be taken back.
 * @param {string} title
 * @param {string} text
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(title, text, verb) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text;
  byId("confirm-yes").textContent = verb;
  byId("confirm-yes").onclick = () => dialog.close("yes");
  byId("confirm-no").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/**
 * Whether a key was pressed by itself, once, and outside anything that takes text.
 * @param {KeyboardEvent} event
 */
export function isShortcut(event) {
  const typing = "textarea, select, dialog *, input:not([type=radio], [type=checkbox])";
  const isTyping = event.target instanceof Element && event.target.matches(typing);
  return !(isTyping || event.repeat || event.altKey || event.ctrlKey || event.metaKey);
}
