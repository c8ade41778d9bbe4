// The menu in which the user allows a tab, and the indicators that show it.

const INDICATORS = {
  title: { key: "mcp-webbrowser-indicator-title", label: "Tab title", on: true },
  toast: { key: "mcp-webbrowser-indicator-toast", label: "Toast on tab activation", on: true },
};
const PREFIXES = { connecting: "[○MCP]", connected: "[●MCP]", disconnected: "[⊗MCP]" };
// In milliseconds.
const TOAST_STAYS = 3000;

/** @type {unknown[]} */
let menu = [];
/** @type {HTMLElement | undefined} */
let toast;

/** @param {typeof linkStatus} next */
function setStatus(next) {
  if (next === linkStatus) return;
  linkStatus = next;
  showMenu();
  showTitle();
  showToast();
}

/** @param {boolean} next */
function setMarked(next) {
  if (next === isMarked) return;
  isMarked = next;
  showMenu();
}

function showTitle() {
  const prefix = session && INDICATORS.title.on ? PREFIXES[linkStatus] : "";
  const title = `${prefix} ${document.title.replace(ANY_PREFIX, "")}`.trim();
  // A title that is set while the head is parsed would come before the page's own.
  if (document.body && title !== document.title) document.title = title;
}

function showToast() {
  toast?.remove();
  if (!session || !INDICATORS.toast.on || document.hidden || !document.body) return;
  const host = (toast = document.createElement("div"));
  const box = host.attachShadow({ mode: "closed" }).appendChild(document.createElement("div"));
  const advice = linkStatus === "disconnected" ? ". Is mcp-webbrowser running, and is its URL current?" : "";
  box.textContent = `MCP access to this tab: ${linkStatus}${advice}`;
  box.role = "status";
  host.style.cssText =
    "all: initial; position: fixed; right: 16px; bottom: 16px; z-index: 2147483647; pointer-events: none";
  box.style.cssText = "padding: 8px 12px; border-radius: 6px; background: #222; color: #fff; font: 13px sans-serif";
  document.documentElement.append(host);
  if (linkStatus === "connected") setTimeout(() => host.remove(), TOAST_STAYS);
}

/** Whether the manager runs this script among the page's own, which could then read the URL. */
function sharesPageWorld() {
  const name = `mcp${randomId()}`;
  return name in (inject(`document.currentScript.${name} = true`) ?? {});
}

/** Says whether the user may go on, and tells them if not. */
function isSafeHere() {
  if (isConsole()) alert("A model could approve its own requests in this console, so it cannot be allowed.");
  else if (sharesPageWorld())
    alert("Pages could read the token. Set your userscript manager to use the isolated world.");
  else return true;
  return false;
}

/** Asks for the server's URL, and says whether there is a new one. */
async function askForUrl() {
  const answer = prompt("The URL that `mcp-webbrowser --print-url` prints. Empty disables MCP access.");
  if (answer === null) return false;
  // With several users, each line has a comment.
  const url = answer.trim().split(/\s/)[0];
  try {
    if (url) endpointOf(url);
  } catch (error) {
    alert(`That is not the server's URL. ${error instanceof TypeError ? "" : /** @type {Error} */ (error).message}`);
    return false;
  }
  await GM_setValue(URL_KEY, url);
  if (!url) withdraw();
  return url !== "";
}

async function allow() {
  if (!isSafeHere() || !((await GM_getValue(URL_KEY, "")) || (await askForUrl()))) return;
  save({ id: store.mcp_webbrowser?.id ?? randomId(), enabled: true, origin: location.origin, is_news: true });
  beginSession();
  showMenu();
}

async function configure() {
  if (!isSafeHere() || !(await askForUrl()) || !session) return;
  beginSession();
  showMenu();
}

/** @param {typeof INDICATORS.title} indicator */
function toggle(indicator) {
  indicator.on = !indicator.on;
  void GM_setValue(indicator.key, indicator.on);
  showMenu();
  if (!session) return;
  showTitle();
  showToast();
}

function showMenu() {
  for (const entry of menu) GM_unregisterMenuCommand(entry);
  menu = [];
  /** @type {(label: string, action: () => unknown) => unknown} */
  const add = (label, action) => menu.push(GM_registerMenuCommand(label, action));
  if (session) add(`Disconnect MCP access to this tab (${linkStatus})`, withdraw);
  else add("Allow MCP access to this tab", allow);
  if (session && isWelcome) add(`${isMarked ? "Unmark" : "Mark"} this tab for MCP`, () => send(["mark", !isMarked]));
  add("Configure MCP broker URL", configure);
  for (const indicator of Object.values(INDICATORS)) {
    add(`MCP indicator: ${indicator.label} (${indicator.on ? "on" : "off"})`, () => toggle(indicator));
  }
}
