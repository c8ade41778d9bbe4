// What mcp-fs has changed or staged.
//
// Invariant: a change can be applied only beside its whole diff, or after a warning. The list moves only when the
// owner acts.

import { call } from "./api.js";
import { detail } from "./diff.js";
import { badge, button, byId, confirmed, count, element, factList, onClick, sentence, tell, timeOf } from "./dom.js";

/**
 * @typedef {object} Change
 * @property {string} id
 * @property {number} time
 * @property {string} state
 * @property {string} what
 * @property {string} instance
 * @property {string | null} user
 * @property {string} workdir
 * @property {string[]} files The first few.
 * @property {number} fileCount
 * @property {string | null} note
 * @property {("apply" | "undo" | "discard")[]} verbs
 */

const PAGE_ROWS = 50;

/** @type {Record<string, string>} */
const TONES = { staged: "info", running: "info", done: "good", interrupted: "warn" };

const LABELS = { apply: "Apply", undo: "Undo", discard: "Discard" };

const list = byId("change-list");
let limit = PAGE_ROWS;

export async function show() {
  /** @type {{changes: Change[], more: boolean}} */
  const { changes, more } = await call("changes", { limit });
  const opened = [...list.querySelectorAll(".change[open]")].map((node) => node.getAttribute("data-id"));
  list.replaceChildren(...changes.map((change) => row(change, opened.includes(change.id))));
  byId("no-changes").hidden = changes.length > 0;
  byId("changes-more").hidden = !more;
}

/**
 * @param {Change} change
 * @param {boolean} open
 */
function row(change, open) {
  const { id, time, state, what, instance, user, files, fileCount } = change;
  const summary = element(
    "summary",
    {},
    timeOf(new Date(time)),
    badge(state, TONES[state]),
    element("strong", {}, what),
    element("code", { class: "subject" }, fileCount === 1 ? files[0] : count(fileCount, "file")),
    element("span", { class: "muted origin" }, [instance, user].filter(Boolean).join(" · ")),
  );
  const node = element("details", { class: "row change", "data-id": id, open }, summary);
  node.addEventListener("toggle", async () => node.append(await body(change)), { once: true });
  return node;
}

/** @param {Change} change */
async function body(change) {
  const { id, workdir, files, fileCount, note } = change;
  const others = fileCount > files.length ? [`and ${count(fileCount - files.length, "other")}`] : [];
  let verbs = change.verbs;
  let cursor = /** @type {string | null} */ (null);
  const parts = element("div", { class: "stack" });
  const more = button("Show the next part", {}, extend);
  const rest = element("p", { class: "banner warn rest", hidden: true }, "The diff goes on.", more);
  async function extend() {
    /** @type {{diff: string, cursor: string | null}} */
    const shown = await call("changes/show", { id, cursor });
    const label = cursor ? `Diff, part ${parts.childElementCount + 1}` : "Diff";
    if (shown.diff !== "") parts.append(detail(label, shown.diff, cursor !== null));
    cursor = shown.cursor;
    rest.hidden = cursor === null;
  }
  await extend().catch((error) => {
    verbs = verbs.filter((verb) => verb !== "apply");
    parts.append(element("p", { class: "banner warn" }, sentence(error)));
  });
  const buttons = verbs.map((verb) =>
    button(LABELS[verb], { class: verb === "apply" && "primary", "data-verb": verb }, async () => {
      const warning = "Only a part of the diff has been shown. All of the change will be applied.";
      if (verb === "apply" && cursor && !(await confirmed("Apply what you have not seen?", warning, "Apply"))) return;
      await act(change, verb);
    }),
  );
  return element(
    "div",
    { class: "body" },
    factList([
      ["Change", [id]],
      ["Workdir", [workdir]],
      ["Paths", [...files, ...others]],
    ]),
    note && element("p", { class: "banner warn" }, note),
    parts,
    rest,
    buttons.length > 0 && element("div", { class: "actions" }, buttons),
  );
}

/**
 * @param {Change} change
 * @param {keyof typeof LABELS} verb
 */
async function act({ id, what }, verb) {
  if (verb === "discard" && !(await confirmed("Discard this change?", what, "Discard"))) return;
  const { done } = await call("changes/act", { id, verb }).finally(show);
  /** @type {HTMLElement | null} */ (list.querySelector(`[data-id="${CSS.escape(id)}"] > summary`))?.focus();
  tell(done);
}

// Undo takes the place of Apply, and would get the second half of a double click.
list.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
onClick(byId("changes-refresh"), show);
onClick(byId("changes-more"), () => {
  limit += PAGE_ROWS;
  return show();
});
