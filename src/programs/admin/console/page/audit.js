// The audit trail, newest first.
//
// Invariant: the list shows the results of one search; those of an earlier one that come late are dropped.

import { call } from "./api.js";
import { badge, byId, complain, count, element, factList, onClick, suggest, tell, timeOf, valuesOf } from "./dom.js";

/** @typedef {{seq: number | null, time: string | null, subject: string, facts: Record<string, string[]>}} Row */

const PAGE_ROWS = 100;
const TYPING_MILLISECONDS = 200;

/** @type {Record<string, string>} */
const TONES = { ok: "good", denied: "bad", error: "warn", damaged: "bad", asking: "info" };

const list = byId("audit-list");
const filters = byId("audit-filters");
const seen = { program: new Set(), tool: new Set(), user: new Set() };

let search = { query: {}, cursor: /** @type {string | null} */ (null), searched: 0, found: 0 };

export async function show() {
  const { since, until, ...words } = valuesOf(filters);
  const query = { ...words, since: startOfDay(since, 0), until: startOfDay(until, 1) };
  search = { query, cursor: null, searched: 0, found: 0 };
  await extend();
}

/**
 * The local midnight that lies `later` days after the start of `day`, as records spell times.
 * @param {string} day
 * @param {number} later
 */
function startOfDay(day, later) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + later);
  return date.toJSON() ?? "";
}

/** Adds a page of rows. The console searches only so far at a time, so this may take several calls. */
async function extend() {
  const own = search;
  const wanted = own.found + PAGE_ROWS;
  list.ariaBusy = "true";
  try {
    do {
      /** @type {{records: Row[], searched: number, cursor: string | null, file: string}} */
      const page = await call("audit", { ...own.query, cursor: own.cursor });
      if (own !== search) return;
      if (own.cursor === null) list.replaceChildren();
      list.append(...page.records.map(row));
      own.cursor = page.cursor;
      own.searched += page.searched;
      own.found += page.records.length;
      byId("audit-status").textContent = own.searched === 0 ? `No calls are recorded in ${page.file}.` : progress();
    } while (own.cursor !== null && own.found < wanted);
    byId("audit-more").hidden = own.cursor === null;
    for (const [name, values] of Object.entries(seen)) suggest(`audit-${name}`, values);
  } finally {
    if (own === search) list.ariaBusy = null;
  }
}

function progress() {
  const extent = `${search.cursor === null ? "all" : "the latest"} ${count(search.searched, "record")}`;
  return search.found === search.searched ? `Showing ${extent}` : `Found ${search.found} in ${extent}`;
}

/** @param {Row} record */
function row({ seq, time, subject, facts }) {
  const first = (/** @type {string} */ name) => facts[name]?.[0] ?? "";
  for (const [name, values] of Object.entries(seen)) {
    if (first(name)) values.add(first(name));
  }
  const server = [first("program"), first("instance")].filter(Boolean).join("/");
  const origin = [server, first("host"), first("user")].filter(Boolean).join(" · ");
  const summary = element(
    "summary",
    {},
    timeOf(new Date(time ?? "")),
    badge(first("outcome"), TONES[first("outcome")]),
    element("strong", {}, first("tool")),
    element("code", { class: "subject" }, subject),
    element("span", { class: "muted origin" }, origin),
    facts.notes && element("span", { class: "notes" }, facts.notes.join(" ")),
  );
  const node = element("details", { class: "row record" }, summary);
  const expand = () => {
    const labelled = Object.entries({ record: [String(seq ?? "?")], time: [time ?? "?"], ...facts });
    node.append(factList(labelled.map(([name, items]) => [name.replace("_", " "), items])));
  };
  node.addEventListener("toggle", expand, { once: true });
  return node;
}

/** @param {KeyboardEvent} event */
export function onShortcut(event) {
  if (event.key !== "/") return;
  event.preventDefault();
  filters.querySelector("input")?.focus();
}

let typing = 0;
filters.addEventListener("input", () => {
  list.ariaBusy = "true";
  clearTimeout(typing);
  typing = setTimeout(() => show().catch(complain), TYPING_MILLISECONDS);
});
onClick(byId("audit-more"), async () => list.ariaBusy || extend());
onClick(byId("audit-refresh"), show);
onClick(byId("audit-verify"), async () => tell((await call("audit/verify")).done));
