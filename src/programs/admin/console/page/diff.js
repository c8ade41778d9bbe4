// Shows a long text, with colours and line numbers if it is a unified diff.
//
// Invariant: every line is shown whole, with its sign, whatever it is taken for. The length of the text, and that
// something is left out of it, can be seen without scrolling.

import { count, element } from "./dom.js";

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;

/** A line in which a server says that it has left something out. */
const OMISSION = /^\[(.*\bnot shown\b|too large to show|binary\b).*\]$/;
const MAX_OMISSIONS = 3;

/** More than fill the box. The others get their elements once it scrolls, so that many long diffs cost little. */
const FIRST_ROWS = 100;

/** @typedef {{line: string, attributes: {class: string} & Record<string, string | false>}} Row */

/**
 * @param {string} label
 * @param {string} text
 * @param {boolean} [isDiff] For a part that need not have a header.
 */
export function detail(label, text, isDiff = false) {
  const lines = text.replace(/\n$/, "").split("\n");
  const rows = isDiff || lines.some((line) => /^(@@|\+\+\+ )/.test(line)) ? diffRows(lines) : null;
  const tally = (/** @type {string} */ kind) => rows?.filter((row) => row.attributes.class === kind).length;
  const size = [
    rows && element("ins", {}, `+${tally("added")}`),
    rows && element("del", {}, `−${tally("removed")}`),
    element("span", { class: "muted" }, count(lines.length, "line")),
  ];
  const box = element("div", { class: rows ? "diff" : "plain", tabindex: "0", role: "group", "aria-label": label });
  if (rows) {
    draw(box, rows.slice(0, FIRST_ROWS));
    box.addEventListener("scroll", () => draw(box, rows.slice(FIRST_ROWS)), { once: true });
  } else {
    box.append(text);
  }
  const summary = element("summary", {}, element("span", { class: "name" }, label), size);
  return element("details", { class: "detail", open: true }, summary, box, omissions(lines));
}

/**
 * The last notices among `lines`, which is where a text is cut.
 * @param {string[]} lines
 */
function omissions(lines) {
  const notices = lines.filter((line) => line.length < 500 && OMISSION.test(line));
  const others = notices.length > MAX_OMISSIONS ? ` and ${count(notices.length - MAX_OMISSIONS, "other")}` : "";
  const text = `Not everything is shown: ${notices.slice(-MAX_OMISSIONS).join(" ")}${others}`;
  return notices.length > 0 && element("p", { class: "banner warn" }, text);
}

/**
 * @param {HTMLElement} box
 * @param {Row[]} rows
 */
function draw(box, rows) {
  for (const { line, attributes } of rows) box.append(element("div", attributes, element("span", {}, line)));
}

/**
 * @param {string[]} lines
 * @returns {Row[]}
 */
function diffRows(lines) {
  let [oldNumber, oldLeft, newNumber, newLeft] = [0, 0, 0, 0];
  return lines.map((line) => {
    const hunk = HUNK.exec(line);
    if (hunk) [oldNumber, oldLeft, newNumber, newLeft] = hunk.slice(1).map((digits) => Number(digits ?? 1));
    // Inside a hunk, "--- a" is the removal of "-- a".
    const kind = kindOf(line, oldLeft > 0 || newLeft > 0);
    const hasOld = oldLeft > 0 && (kind === "removed" || kind === "same");
    const hasNew = newLeft > 0 && (kind === "added" || kind === "same");
    if (hasOld) oldLeft--;
    if (hasNew) newLeft--;
    const numbers = { "data-old": hasOld && String(oldNumber++), "data-new": hasNew && String(newNumber++) };
    return { line, attributes: { class: kind, ...numbers } };
  });
}

/**
 * @param {string} line
 * @param {boolean} inHunk
 */
function kindOf(line, inHunk) {
  if (line.startsWith("@@")) return "hunk";
  if (!inHunk && /^(---|\+\+\+) /.test(line)) return "file";
  if (line.startsWith("+")) return "added";
  if (line.startsWith("-")) return "removed";
  return line.startsWith(" ") || line === "" ? "same" : "remark";
}
