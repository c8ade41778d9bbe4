// The rules of each profile, to move and to delete.

import { call } from "./api.js";
import { badge, button, byId, confirmed, count, element, focusHeading, tell } from "./dom.js";

/**
 * @typedef {object} Profile
 * @property {string} profile
 * @property {string} file
 * @property {string} digest
 * @property {string[]} columns
 * @property {{line: number, cells: string[]}[]} rules
 * @property {{kind: string, message: string}[]} findings
 */

/** @type {Record<string, string>} */
const TONES = { allow: "good", deny: "bad", ask: "info" };

export async function show() {
  /** @type {Profile[]} */
  const profiles = await call("rules");
  byId("rule-list").replaceChildren(...profiles.map(card));
  byId("no-rules").hidden = profiles.length > 0;
}

/** @param {Profile} profile */
function card(profile) {
  const isInvalid = profile.findings.some(({ kind }) => kind === "invalid");
  const findings = profile.findings.map(({ kind, message }) =>
    element("p", { class: `banner ${kind === "invalid" ? "bad" : "warn"}` }, message),
  );
  const titles = ["Line", ...profile.columns, ""].map((title) => element("th", { scope: "col" }, title));
  const rows = profile.rules.map((_, index) => row(profile, index));
  const table = element("table", {}, element("thead", {}, element("tr", {}, titles)), element("tbody", {}, rows));
  return element(
    "article",
    { class: "card profile", "data-profile": profile.profile },
    element(
      "div",
      { class: "head" },
      element("h2", {}, profile.profile),
      isInvalid ? badge("invalid: every call is denied", "bad") : badge(count(rows.length, "rule")),
      element("code", { class: "muted left" }, profile.file),
    ),
    findings.length > 0 && element("div", { class: "body" }, findings),
    rows.length > 0 && table,
  );
}

/**
 * @param {Profile} profile
 * @param {number} index
 */
function row(profile, index) {
  const { line, cells } = profile.rules[index];
  const mover = (/** @type {string} */ sign, /** @type {string} */ way, /** @type {number} */ to) =>
    button(sign, { class: way, "aria-label": `Move ${way}`, disabled: !profile.rules[to] }, async () => {
      await change(profile, "swap", Math.min(index, to));
      const moved = `[data-profile="${CSS.escape(profile.profile)}"] tbody tr:nth-child(${to + 1})`;
      const next = document.querySelector(`${moved} .${way}:enabled`) ?? document.querySelector(`${moved} :enabled`);
      /** @type {HTMLElement | null} */ (next)?.focus();
    });
  const remove = button("Delete", { class: "danger" }, async () => {
    if (await confirmed("Delete this rule?", cells.filter(Boolean).join("\n"), "Delete")) {
      await change(profile, "delete", index);
    }
  });
  const actions = [mover("↑", "up", index - 1), mover("↓", "down", index + 1), remove];
  const contents = [String(line), badge(cells[0], TONES[cells[0]]), ...cells.slice(1)];
  const labels = ["Line", ...profile.columns];
  return element(
    "tr",
    {},
    contents.map((content, at) => element("td", { "data-label": labels[at] }, content)),
    element("td", {}, element("div", { class: "actions" }, actions)),
  );
}

/**
 * @param {Profile} profile
 * @param {"swap" | "delete"} verb
 * @param {number} index
 */
async function change({ profile, digest }, verb, index) {
  const { done } = await call("rules/change", { profile, digest, verb, index }).finally(show);
  focusHeading("rules");
  tell(done);
}
