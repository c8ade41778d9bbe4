// Runs code in the page's world, adds elements, and has the tab operations.

// In milliseconds.
const INJECTION_LIMIT = 200;

/** Runs in the page's world, and reports the syntax error of the next script. @param {string} channel */
function reportErrors(channel) {
  const over = new AbortController();
  const report = (/** @type {ErrorEvent} */ event) =>
    dispatchEvent(new CustomEvent(channel, { detail: `?${event.message}` }));
  addEventListener("error", report, { signal: over.signal });
  addEventListener(`${channel}-over`, () => over.abort(), { signal: over.signal });
}

/** Runs in the page's world. Only strings cross between worlds.
 * @param {string} channel @param {() => unknown} code */
async function run(channel, code) {
  const report = (/** @type {string} */ detail) => dispatchEvent(new CustomEvent(channel, { detail }));
  report(">");
  try {
    const value = await code();
    const json = JSON.stringify(value ?? null);
    report(json === undefined ? `!a ${typeof value} cannot be returned; return plain data` : `=${json}`);
  } catch (error) {
    report(`!${error instanceof Object && !(error instanceof Error) ? JSON.stringify(error) : String(error)}`);
  }
}

/** @param {string} code */
const bare = (code) => code.trimEnd().replace(/;$/, "");

/** @param {string} textContent */
function inject(textContent) {
  const script = GM_addElement(document.documentElement, "script", { textContent });
  script?.remove();
  return script;
}

/** @param {string} code @param {AbortSignal} signal @returns {Promise<unknown>} */
function execute(code, signal) {
  console.info("mcp-webbrowser runs:", code);
  const channel = `mcp-${randomId()}`;
  const outcome = new Promise((resolve, reject) => {
    const blocked = "!the code did not start: the page's security policy blocks it; try read-page, click and fill";
    const timer = setTimeout(() => hear(blocked), INJECTION_LIMIT);
    const hear = (/** @type {string} */ report) => {
      clearTimeout(timer);
      dispatchEvent(new Event(`${channel}-over`));
      const [kind, text] = [report[0], report.slice(1)];
      if (kind === "=") resolve(text);
      if (kind === "!") reject(new Error(text));
      if (kind === "?") reject(new Error(`${text}; give one expression, or statements in { } with a return`));
    };
    addEventListener(channel, (event) => hear(String(/** @type {CustomEvent} */ (event).detail)), { signal });
    inject(`(${reportErrors})("${channel}")`);
    inject(`(${run})("${channel}", (async () => ${bare(code)}\n))`);
  });
  return outcome.then(JSON.parse);
}

/** @param {string | undefined} selector */
function select(selector) {
  const found = selector ? document.querySelector(selector) : document.documentElement;
  if (!found) throw new Error(`no element matches ${selector}`);
  return found;
}

/** @param {NewElement} parameters */
function addElement({ tag, parent, attributes, properties = {} }) {
  // A script runs as it is inserted, so its text must be there by then.
  const { textContent, ...others } = properties;
  const text = textContent === undefined ? {} : { textContent: String(textContent) };
  const element = GM_addElement(select(parent), tag, { ...attributes, ...text });
  if (!element) throw new Error("the userscript manager did not add the element");
  Object.assign(element, others);
  return { tag: element.localName, id: element.getAttribute("id") || null };
}

/** @type {Record<string, {description: string, properties: object, run: (given: any) => unknown}>} */
const OPERATIONS = {
  "get-selection": {
    description: "The text that the user has selected.",
    properties: {},
    run: () => String(getSelection()),
  },
  "get-html": {
    description: "The HTML of the first element that matches a CSS selector, or of the whole page.",
    properties: { selector: { type: "string" } },
    run: ({ selector }) => select(selector).outerHTML,
  },
  scroll: {
    description: "Scroll the window by a number of screens (default 1; negative is up), so that a page loads more.",
    properties: { screens: { type: "number" } },
    run: ({ screens = 1 }) => {
      scrollBy({ top: screens * innerHeight, behavior: "instant" });
      return { top: scrollY, height: document.documentElement.scrollHeight };
    },
  },
};

/** @param {{operation: string, arguments: object}} parameters */
function callOperation({ operation, arguments: given }) {
  if (!Object.hasOwn(OPERATIONS, operation))
    throw new Error(`there is no operation ${operation}; call list-tab-operations`);
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(OPERATIONS[operation].properties, name));
  if (unknown !== undefined) throw new Error(`${operation} has no argument ${unknown}; call list-tab-operations`);
  return OPERATIONS[operation].run(given);
}
