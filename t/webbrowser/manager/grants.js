// The GM functions, which run before the userscript in its world. Tests choose entries from `menu`.

/** @type {Map<string, () => unknown>} */
const menu = new Map();

/** Messages go one by one, so that a read sees the write before it. @type {Promise<unknown>} */
let lastMessage = Promise.resolve();

/** @param {StoreMessage} message */
function ask(message) {
  const answer = lastMessage.then(() => chrome.runtime.sendMessage(message));
  lastMessage = answer.catch(() => {});
  return answer;
}

// A page that enters the back/forward cache loses the answer that it waits for.
addEventListener("pagehide", () => (lastMessage = Promise.resolve()));

Object.assign(globalThis, {
  /** @param {Element} parent @param {string} tag @param {Record<string, string>} attributes */
  GM_addElement(parent, tag, { textContent, ...attributes }) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    if (textContent !== undefined) element.append(textContent);
    return parent.appendChild(element);
  },
  /** @param {string} key @param {unknown} fallback */
  GM_getValue: async (key, fallback) => (await ask({ key })).value ?? fallback,
  /** @param {string} key @param {unknown} value */
  GM_setValue: (key, value) => ask({ key, value }),
  /** @param {(store: object) => void} callback */
  GM_getTab: async (callback) => callback((await ask({})).value ?? {}),
  /** @param {object} value */
  GM_saveTab: (value) => ask({ value }),
  /** @param {string} label @param {() => unknown} action */
  GM_registerMenuCommand: (label, action) => menu.set(label, action) && label,
  /** @param {string} label */
  GM_unregisterMenuCommand: (label) => menu.delete(label),
});
