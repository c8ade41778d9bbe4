// Signs in, and switches between the views.
//
// Invariant: the secret of a link leaves the address bar before anything else happens.

import { follow, session, signIn, signOut } from "./api.js";
import * as audit from "./audit.js";
import * as changes from "./changes.js";
import { byId, complain, dismiss, focusHeading, isShortcut, onClick, sentence } from "./dom.js";
import * as requests from "./requests.js";
import * as rules from "./rules.js";
import * as users from "./users.js";

/** @type {Map<string, {show: () => Promise<void>, onShortcut?: (event: KeyboardEvent) => void}>} */
const VIEWS = new Map(Object.entries({ requests, audit, changes, rules, users }));

const LOGIN = "#login=";

let isFollowing = false;

function currentView() {
  return VIEWS.has(location.hash.slice(1)) ? location.hash.slice(1) : "requests";
}

/** @param {string} reason */
function lock(reason) {
  byId("locked-reason").textContent = reason;
  byId("locked").hidden = false;
  byId("app").hidden = true;
  document.title = "MCP console";
}

/** Keeps the list of requests and the status current. */
async function look() {
  const problem = await requests.look().then(() => "", sentence);
  const status = { className: `live ${problem ? "bad" : "good"}`, textContent: problem ? "Offline" : "Live" };
  const isNews = byId("live").title !== problem;
  Object.assign(byId("live"), { ...status, title: problem });
  if (isNews && problem && byId("locked").hidden) complain(problem);
  if (isNews && !problem) dismiss();
}

async function route() {
  if (location.hash.startsWith(LOGIN)) {
    const link = location.hash.slice(LOGIN.length);
    history.replaceState(null, "", "/");
    try {
      await signIn(link);
    } catch (error) {
      return lock(sentence(error));
    }
  }
  if (byId("app").hidden) {
    byId("locked").hidden = true;
    await look();
    if (!byId("locked").hidden) return;
    byId("app").hidden = false;
    if (!isFollowing) follow(() => void (byId("locked").hidden && look()));
    isFollowing = true;
  }
  const view = currentView();
  for (const name of VIEWS.keys()) byId(name).hidden = name !== view;
  for (const tab of byId("app").querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#${view}` ? "page" : null;
  }
  focusHeading(view);
  await VIEWS.get(view)?.show().catch(complain);
}

session.addEventListener("signed-out", (event) => lock(/** @type {CustomEvent<string>} */ (event).detail));
onClick(byId("sign-out"), signOut);
addEventListener("hashchange", route);
addEventListener("submit", (event) => event.preventDefault());
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) dismiss();
  if (!isShortcut(event) || byId("app").hidden) return;
  const view = [...VIEWS.keys()][Number(event.key) - 1];
  if (view) location.hash = view;
  else VIEWS.get(currentView())?.onShortcut?.(event);
});
await route();
