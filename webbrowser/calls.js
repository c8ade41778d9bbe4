// Carries out the server's calls. One that changes something waits for `proceed`.

// In milliseconds.
const NAVIGATION_STARTS_WITHIN = 20;

/** @type {Map<number, OpenCall>} */
const calls = new Map();

/** Those that change nothing, and so run at once. @type {Record<string, Handler>} */
const QUERIES = {
  read_page: readPage,
  list_tab_operations: () =>
    Object.entries(OPERATIONS).map(([name, { description, properties }]) => ({
      name,
      description,
      inputSchema: { type: "object", properties, additionalProperties: false },
    })),
};

/** Those that wait for `proceed`. @type {Record<string, Handler>} */
const ACTIONS = {
  execute: ({ code }, call) => execute(code, call.over.signal),
  navigate: ({ code }, call) =>
    followed(call, true, () => execute(`{ await (async () => ${bare(code)}\n)() }`, call.over.signal)),
  click: ({ element, navigate }, call) => followed(call, navigate, () => click(controlFor(element))),
  fill: ({ element, text, submit, navigate }, call) =>
    followed(call, navigate, () => {
      const control = controlFor(element);
      fill(control, text.replace(/\r\n?/g, "\n"));
      if (submit) pressEnter(control);
    }),
  add_element: addElement,
  call_tab_operation: callOperation,
};

/** Acts, and keeps the call open for a navigation if one is expected or starts.
 * @param {OpenCall} call @param {boolean} isExpected @param {() => unknown} act */
async function followed(call, isExpected, act) {
  const { signal } = call.over;
  let isLeaving = false;
  const leave = (/** @type {string} */ url) => {
    isLeaving = true;
    send(["navigating", call.id, new URL(url).origin !== location.origin]);
  };
  call.follows = true;
  if (navigationApi) {
    const onNavigate = (/** @type {NavigateEvent} */ { destination, downloadRequest }) =>
      !destination.sameDocument &&
      downloadRequest === null &&
      /^https?:/.test(destination.url) &&
      leave(destination.url);
    navigationApi.addEventListener("navigate", onNavigate, { signal });
  } else {
    addEventListener("beforeunload", () => leave(location.href), { signal });
  }
  await act();
  await new Promise((resolve) => setTimeout(resolve, NAVIGATION_STARTS_WITHIN));
  if (!navigationApi) reportState();
  if (isExpected || isLeaving) await new Promise((resolve) => signal.addEventListener("abort", resolve));
}

/** @param {number} id @param {unknown[]} [last] The message that ends it. */
function endCall(id, last) {
  if (last && calls.has(id)) send(last);
  calls.get(id)?.over.abort();
  calls.delete(id);
}

/** @param {OpenCall} call @param {Handler | undefined} handler */
async function carryOut(call, handler) {
  const { id, method, parameters } = call;
  try {
    if (isConsole()) throw new Error("this is the owner's console, which no tool may use");
    if (!handler) throw new Error(`this userscript does not know ${method}; install it again from the server`);
    const value = (await handler(parameters, call)) ?? null;
    const text = typeof value === "string" ? value : JSON.stringify(value);
    const bytes = method === "read_page" ? 0 : encoder.encode(text).length;
    if (bytes > parameters.max_bytes) {
      const { read } = encoder.encodeInto(text, new Uint8Array(parameters.max_bytes));
      endCall(id, ["reply", id, true, text.slice(0, read), { is_json: text !== value, bytes }]);
    } else {
      endCall(id, ["reply", id, true, value]);
    }
  } catch (error) {
    endCall(id, ["reply", id, false, shortened(error instanceof Error ? error.message : String(error), 4000)]);
  }
}

/** @param {number} id @param {string} method @param {unknown} parameters */
function beginCall(id, method, parameters) {
  /** @type {OpenCall} */
  const call = { id, method, parameters, over: new AbortController() };
  calls.set(id, call);
  reportState();
  if (!Object.hasOwn(ACTIONS, method)) return void carryOut(call, QUERIES[method]);
  call.readyAt = Date.now();
  send(["ready", id]);
}

/** The server counted `within` from a moment after `ready`, so a tab that was frozen since then does not act late.
 * @param {number} id @param {number} within */
function proceed(id, within) {
  const call = calls.get(id);
  if (call?.readyAt === undefined) return drop("unexpected proceed");
  const isLate = Date.now() - call.readyAt >= within;
  call.readyAt = undefined;
  if (isLate) endCall(id, ["reply", id, false, "timed out before it began; nothing was done"]);
  else void carryOut(call, ACTIONS[call.method]);
}
