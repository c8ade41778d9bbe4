// Talks to the console.
//
// Invariant: the session's key stays in this origin's storage, and goes only into a header of our own requests.

/** @typedef {{needs: "link" | "code", text: string}} Lock The text is the cause, or the code. */

const KEY_ITEM = "key";
const RETRY_MILLISECONDS = 2000;

/** Tells the other tabs to look again. */
const tabs = new BroadcastChannel("queue");

/** Gets the event `locked`, whose `detail` is a {@link Lock}. */
export const session = new EventTarget();

/**
 * @param {string} name
 * @param {object} input
 */
async function post(name, input) {
  const headers = { "Content-Type": "application/json", "X-Console-Key": localStorage.getItem(KEY_ITEM) ?? "" };
  const response = await fetch(`/api/${name}`, { method: "POST", headers, body: JSON.stringify(input) }).catch(() => {
    throw new Error("The console does not answer. Is anyevent-mcp console still running?");
  });
  if (response.ok) return response;
  const { error } = await response.json();
  const needs = { 401: "link", 428: "code" }[response.status];
  if (needs) session.dispatchEvent(new CustomEvent("locked", { detail: { needs, text: error } }));
  throw new Error(error);
}

/**
 * Runs an operation. It fails with the console's own words.
 * @param {string} name
 * @param {object} [input]
 * @returns {Promise<any>}
 */
export async function call(name, input = {}) {
  return (await post(name, input)).json();
}

/** @param {string} link */
export async function signIn(link) {
  localStorage.setItem(KEY_ITEM, (await call("login", { link })).key);
}

export async function signOut() {
  await call("logout");
  localStorage.removeItem(KEY_ITEM);
  tabs.postMessage(null);
  // This also drops all that the page has shown.
  location.reload();
}

/**
 * Calls `look` whenever the queue may have changed, or the console may have gone.
 *
 * A browser opens only six connections to a host, so one tab holds the event stream for all.
 * @param {() => void} look
 */
export function follow(look) {
  tabs.addEventListener("message", look);
  const lookEverywhere = () => {
    tabs.postMessage(null);
    look();
  };
  const listen = async () => {
    const events = (await post("events", {})).body?.getReader();
    while (events && !(await events.read()).done) lookEverywhere();
  };
  void navigator.locks.request("events", async () => {
    for (;;) {
      // Looking finds the cause of a failure, and reports it.
      await listen().catch(() => {});
      lookEverywhere();
      await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
    }
  });
}
