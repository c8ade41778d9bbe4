// Keeps the connection to the server, for as long as this document is allowed.

const HELLO = ["mcp-webbrowser", 1, 3];
const URL_KEY = "mcp-webbrowser-url";

// In milliseconds.
const RETRY_AFTER = [250, 1000, 5000];
const CONNECTING_AFTER = 1500;
const DISCONNECTED_AFTER = 30_000;
const PING_EVERY = 15_000;
const PARSING_LIMIT = 3000;

/** What the manager keeps for this tab. @type {TabStore} */
let store = {};
/** Exists while this document is allowed. It ends the listeners and timers. @type {AbortController | undefined} */
let session;
/** @type {WebSocket | undefined} */
let socket;
/** @type {keyof typeof PREFIXES} */
let linkStatus = "connecting";
let [isWelcome, isMarked, failures, unansweredPings, lostAt] = [false, false, 0, 0, 0];
let reported = pageState();

/** JSON without half a surrogate pair, which is not Unicode. @param {unknown} value */
function wellFormedJson(value) {
  return JSON.stringify(value).replace(/\\\\|\\ud[89a-f]../g, (escape) => (escape === "\\\\" ? escape : "\ufffd"));
}

/** @param {unknown[]} message */
function send(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(wellFormedJson(message));
}

/** @param {boolean} [hasMoved] Whether the history changed, even if the URL is the same. */
function reportState(hasMoved = false) {
  const now = pageState();
  if (now.url !== reported.url || now.title !== reported.title) send(["state", now]);
  if (now.url !== reported.url || hasMoved) {
    for (const { id, follows } of calls.values()) if (follows) endCall(id, ["navigated", id, now]);
  }
  reported = now;
}

/** @param {string} text A URL as `--print-url` prints it. */
function endpointOf(text) {
  const url = new URL(text);
  const [, token, path] = /^\/([\w.~-]+)(|\/.*)$/.exec(url.pathname) ?? [];
  if (!/^(http|ws)s?:$/.test(url.protocol)) throw new Error("It must start with http, https, ws or wss.");
  if (/[?#]/.test(text) || url.username) throw new Error("It must have no query, fragment or user name.");
  if (!token) throw new Error("It must have the token as the first part of its path.");
  return { base: `${url.protocol.replace("http", "ws")}//${url.host}${path.replace(/\/?$/, "/")}`, token };
}

async function connect() {
  const [current, url] = [session, await GM_getValue(URL_KEY, "")];
  if (!current || current !== session || socket) return;
  // The manager's settings may have changed since the tab was allowed.
  if (!url || isConsole() || (failures === 0 && sharesPageWorld())) return withdraw();
  try {
    const { base, token } = endpointOf(url);
    socket = new WebSocket(base + store.mcp_webbrowser?.id, ["mcp-webbrowser", `bearer.${token}`]);
  } catch {
    return retry();
  }
  socket.onopen = () => send([...HELLO, instance, (reported = pageState())]);
  socket.onmessage = ({ data }) => receive(data);
  socket.onclose = () => drop();
}

/** @param {string} data */
function receive(data) {
  unansweredPings = 0;
  let kind, first, second, third;
  try {
    [kind, first, second, third] = JSON.parse(data);
  } catch {
    return drop("invalid JSON");
  }
  if (kind === "welcome" && second === instance) welcome();
  else if (kind === "call" && isWelcome) beginCall(first, second, third ?? {});
  else if (kind === "proceed") proceed(first, second);
  else if (kind === "cancel") endCall(first);
  else if (kind === "marked") setMarked(first === true);
  else if (kind !== "pong") drop("unexpected message");
}

function welcome() {
  [isWelcome, failures] = [true, 0];
  if (store.mcp_webbrowser?.is_news) {
    send(["allowed"]);
    save({ ...store.mcp_webbrowser, is_news: false });
  }
  setMarked(false);
  setStatus("connected");
}

/** @param {string} [fault] What the server did wrong. */
function hangUp(fault) {
  if (socket) {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close(fault ? 4002 : 1000, fault);
  }
  if (isWelcome) lostAt = Date.now();
  [socket, isWelcome, unansweredPings] = [undefined, false, 0];
  for (const id of calls.keys()) endCall(id);
}

/** @param {string} [fault] */
function drop(fault) {
  hangUp(fault);
  retry();
}

function retry() {
  const current = session;
  setTimeout(() => current === session && connect(), RETRY_AFTER[Math.min(failures++, RETRY_AFTER.length - 1)]);
}

/** A page sees neither WebSocket pings nor, without the Navigation API, `pushState`. @param {AbortSignal} signal */
function keepWatch(signal) {
  let pingedAt = Date.now();
  const timer = setInterval(async () => {
    // It may have been emptied in another tab.
    const url = await GM_getValue(URL_KEY, "");
    if (signal.aborted) return;
    if (!url) return withdraw();
    const lostFor = Date.now() - lostAt;
    if (!isWelcome && lostFor >= CONNECTING_AFTER)
      setStatus(lostFor < DISCONNECTED_AFTER ? "connecting" : "disconnected");
    showTitle();
    reportState();
    if (!socket || Date.now() - pingedAt < PING_EVERY) return;
    pingedAt = Date.now();
    if (unansweredPings++ < 3) send(["ping"]);
    else drop();
  }, 500);
  signal.addEventListener("abort", () => clearInterval(timer));
}

function beginSession() {
  endSession();
  session = new AbortController();
  const { signal } = session;
  [linkStatus, failures, lostAt] = ["connecting", 0, Date.now()];
  // A router sets the title right after the address.
  const onEntry = (/** @type {NavigationCurrentEntryChangeEvent} */ { navigationType }) =>
    queueMicrotask(() => reportState(navigationType === "push" || navigationType === "traverse"));
  navigationApi?.addEventListener("currententrychange", onEntry, { signal });
  document.addEventListener("visibilitychange", showToast, { signal });
  addEventListener("pagehide", () => endSession(), { signal });
  keepWatch(signal);
  // The first call should find a whole page, but some never finish loading.
  const begin = () => {
    if (signal.aborted || socket || failures > 0) return;
    showTitle();
    showToast();
    void connect();
  };
  if (document.readyState !== "loading") return begin();
  document.addEventListener("DOMContentLoaded", begin, { signal });
  setTimeout(begin, PARSING_LIMIT);
}

function endSession() {
  if (!session) return;
  session.abort();
  session = undefined;
  hangUp();
  showTitle();
  showToast();
}

/** @param {OptIn | undefined} optIn */
function save(optIn) {
  store.mcp_webbrowser = optIn;
  if (typeof GM_saveTab === "function") GM_saveTab(store);
}

function withdraw() {
  send(["quit"]);
  save(undefined);
  endSession();
  showMenu();
}
