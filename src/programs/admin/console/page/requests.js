// The requests and questions that wait for the owner.
//
// Invariant: a press counts only on a card that has stood still for a moment, and a card gets the focus only from
// the owner. A model can make and withdraw requests at will, and so could move another "Allow" under the pointer.

import { call } from "./api.js";
import { detail } from "./diff.js";
import { badge, byId, element, factList, focusHeading, isShortcut, sentence, tell } from "./dom.js";
import { control } from "./fields.js";

/**
 * @typedef {{id: string, label: string, key: string | null}} Button
 *
 * @typedef {object} Screen
 * @property {string | null} warning
 * @property {string} message
 * @property {[string, string[]][]} facts
 * @property {[string, string][]} details
 * @property {string | null} note
 * @property {import("./fields.js").Field[]} fields
 * @property {Button[]} buttons
 * @property {string} default
 *
 * @typedef {object} Entry
 * @property {string} id
 * @property {number} expires
 * @property {string} server
 * @property {string | null} user
 * @property {string | null} tool A question has none.
 * @property {Screen} screen
 */

const SETTLING_MILLISECONDS = 600;
const CLOCK_MILLISECONDS = 10_000;

class Card {
  /** @type {{button: string, content: object}[]} */
  #presses = [];
  #isSending = false;
  #timer = 0;
  #body = element("div", { class: "body" });
  #problem = element("p", { class: "banner bad", role: "alert", hidden: true });
  #left = element("span", { class: "muted left" });

  /** @param {Entry} entry */
  constructor(entry) {
    this.entry = entry;
    const title = entry.tool ?? "Question";
    const head = element(
      "div",
      { class: "head" },
      element("h2", {}, title),
      badge(entry.server, "info"),
      entry.user && badge(entry.user),
      this.#left,
      element("code", { class: "muted" }, entry.id),
    );
    const attributes = { class: "card request", tabindex: "0", "data-id": entry.id, "aria-label": title };
    this.node = element("article", attributes, head, this.#body);
    this.node.addEventListener("keydown", (event) => this.#onKey(event));
    this.screen = entry.screen;
    this.#show(entry.screen);
  }

  /** Returns whether any time is left. */
  tick() {
    const minutes = Math.ceil((this.entry.expires * 1000 - Date.now()) / 60_000);
    this.#left.textContent = `${Math.max(minutes, 0)} min left`;
    return minutes > 0;
  }

  /** Ignores presses for a moment. */
  settle() {
    this.node.classList.add("settling");
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.node.classList.remove("settling"), SETTLING_MILLISECONDS);
  }

  /** @param {Screen} screen */
  #show(screen) {
    this.screen = screen;
    const controls = screen.fields.map(control);
    const buttons = screen.buttons.map(({ id, label, key }, at) => {
      const attributes = { class: at === screen.buttons.length - 1 && "primary", "aria-keyshortcuts": key };
      const hint = key && element("kbd", { "aria-hidden": "true" }, key);
      const made = element("button", { ...attributes, "data-button": id }, label, hint);
      made.addEventListener("click", () => {
        void this.#press(id, Object.fromEntries(controls.map(({ name, read }) => [name, read()])));
      });
      return made;
    });
    const isFirstOfPrompt = screen.buttons.some(({ id }) => id === "allow-once");
    const { tool, server } = this.entry;
    const inHead = [`Tool ${tool}`, `Server ${server}`];
    const facts = screen.facts.filter(([label, items]) => !inHead.includes(`${label} ${items.join("\n")}`));
    const parts = [
      screen.warning && element("p", { class: "banner bad" }, screen.warning),
      !isFirstOfPrompt && element("p", { class: "message" }, screen.message),
      facts.length > 0 && factList(facts),
      ...screen.details.map(([label, text]) => detail(label, text)),
      screen.note && element("p", { class: "banner warn" }, screen.note),
      ...(isFirstOfPrompt ? [] : controls.map(({ node }) => node)),
      this.#problem,
      element(
        "div",
        { class: "decide" },
        isFirstOfPrompt && controls.map(({ node }) => node),
        element("div", { class: "actions" }, buttons),
      ),
    ];
    this.#body.replaceChildren(...parts.filter((part) => part instanceof Node));
    this.settle();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const isInText = event.target instanceof Element && event.target.matches(".field textarea, .field input");
    const submits = isInText && event.key === "Enter" && !event.shiftKey && !event.isComposing && !event.repeat;
    const byKey = isShortcut(event) && this.screen.buttons.find(({ key }) => key === event.key)?.id;
    const id = submits ? this.screen.default : byKey;
    if (event.key === "Escape") this.node.focus();
    if (!id) return;
    event.preventDefault();
    /** @type {HTMLElement | null} */ (this.node.querySelector(`[data-button="${id}"]`))?.click();
  }

  /**
   * @param {string} button
   * @param {object} content
   */
  async #press(button, content) {
    if (this.#isSending || this.node.classList.contains("settling")) return;
    this.#isSending = true;
    const presses = [...this.#presses, { button, content }];
    try {
      /** @type {{screen?: Screen, done: string}} */
      const { screen, done } = await call("requests/press", { id: this.entry.id, presses });
      this.#presses = presses;
      if (!screen) return tell(done);
      keepingStill(() => {
        this.#problem.hidden = true;
        this.#show(screen);
        this.node.focus();
      });
    } catch (error) {
      keepingStill(() => Object.assign(this.#problem, { hidden: false, textContent: sentence(error) }));
      // An answer whose rule cannot be saved ends the request, and the error would go with its card.
      // The look is not awaited, so that a corrected answer can be sent at once.
      const tellIfGone = () => this.node.isConnected || tell(sentence(error), "bad");
      void look().then(tellIfGone, tellIfGone);
    } finally {
      this.#isSending = false;
    }
  }
}

/** @type {Map<string, Card>} */
const cards = new Map();

/**
 * Makes a change, and lets every card settle that it has moved.
 * @param {() => unknown} change
 */
function keepingStill(change) {
  const top = (/** @type {Card} */ card) => card.node.getBoundingClientRect().top;
  const before = new Map([...cards.values()].map((card) => [card, top(card)]));
  change();
  for (const card of cards.values()) {
    if (before.get(card) !== top(card)) card.settle();
  }
}

async function update() {
  /** @type {Entry[]} */
  const entries = await call("requests", { known: [...cards.keys()] });
  keepingStill(() => {
    for (const [id, card] of cards) {
      if (entries.some((entry) => entry.id === id)) continue;
      if (card.node.contains(document.activeElement)) focusHeading("requests");
      card.node.remove();
      cards.delete(id);
    }
    for (const card of entries.filter((entry) => !cards.has(entry.id)).map((entry) => new Card(entry))) {
      card.tick();
      cards.set(card.entry.id, card);
      byId("request-list").append(card.node);
    }
    byId("no-requests").hidden = cards.size > 0;
  });
  Object.assign(byId("count"), { hidden: cards.size === 0, textContent: String(cards.size) });
  document.title = `${cards.size > 0 ? `(${cards.size}) ` : ""}MCP console`;
}

let running = Promise.resolve();
/** @type {Promise<void> | null} */
let queued = null;

/** Brings the list up to date. Calls that come during an update share the next one. */
export function look() {
  const start = () => {
    queued = null;
    return (running = update());
  };
  return (queued ??= running.then(start, start));
}

export async function show() {
  for (const card of cards.values()) card.settle();
}

/** @param {KeyboardEvent} event */
export function onShortcut(event) {
  const nodes = [...cards.values()].map((card) => card.node);
  const at = nodes.findIndex((node) => node.contains(document.activeElement));
  if (event.key === "j") nodes[Math.min(at + 1, nodes.length - 1)]?.focus();
  if (event.key === "k") nodes[Math.max(at - 1, 0)]?.focus();
}

// Nothing announces that a request has expired.
setInterval(() => {
  if ([...cards.values()].map((card) => card.tick()).includes(false)) look().catch(() => {});
}, CLOCK_MILLISECONDS);
