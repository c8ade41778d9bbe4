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

/** How often to look whether the code has been typed. */
const CODE_MILLISECONDS = 400;

let isFollowing = false;
let retry = 0;

function currentView() {
  return VIEWS.has(location.hash.slice(1)) ? location.hash.slice(1) : "requests";
}

/** @param {import("./api.js").Lock} lock */
function showLock({ needs, text }) {
  if (byId("locked-reason").textContent !== text) byId("locked-reason").textContent = text;
  Object.assign(byId("locked"), { hidden: false, className: `needs-${needs}` });
  byId("app").hidden = true;
  document.title = "MCP console";
  clearTimeout(retry);
  if (needs === "code") retry = setTimeout(route, CODE_MILLISECONDS);
}

/** Keeps the list of requests and the status current. Returns what is wrong, if anything. */
async function look() {
  const problem = await requests.look().then(() => "", sentence);
  const isNews = byId("live").title !== problem;
  const status = { className: `live ${problem ? "bad" : "good"}`, textContent: problem ? "Offline" : "Live" };
  if (isNews || byId("app").hidden) Object.assign(byId("live"), { ...status, title: problem });
  if (isNews && problem && !byId("app").hidden) complain(problem);
  if (isNews && !problem) dismiss();
  return problem;
}

async function route() {
  if (location.hash.startsWith(LOGIN)) {
    const link = location.hash.slice(LOGIN.length);
    history.replaceState(null, "", "/");
    try {
      await signIn(link);
    } catch (error) {
      return showLock({ needs: "link", text: sentence(error) });
    }
  }
  if (byId("app").hidden) {
    if ((await look()) && !byId("locked").hidden) return;
    byId("locked").hidden = true;
    byId("app").hidden = false;
    if (byId("live").title) complain(byId("live").title);
    if (!isFollowing) follow(() => void (byId("locked").hidden && look()));
    isFollowing = true;
    // What another tab announced during the first look was not heard.
    void look();
  }
  const view = currentView();
  for (const name of VIEWS.keys()) byId(name).hidden = name !== view;
  for (const tab of byId("app").querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#${view}` ? "page" : null;
  }
  focusHeading(view);
  await VIEWS.get(view)?.show().catch(complain);
}

session.addEventListener("locked", (event) => showLock(/** @type {CustomEvent} */ (event).detail));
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
