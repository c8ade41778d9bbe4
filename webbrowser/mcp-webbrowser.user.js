// ==UserScript==
// @name         mcp-webbrowser
// @namespace    anyevent-mcp
// @version      1.3.0
// @description  Lets mcp-webbrowser use the tabs that you allow from this script's menu.
// @license      MIT OR Apache-2.0
// @match        http://*/*
// @match        https://*/*
// @run-at       document-start
// @noframes
// @inject-into  content
// @sandbox      DOM
// @downloadURL  none
// @updateURL    none
// @grant        GM_addElement
// @grant        GM_getValue
// @grant        GM_setValue
// @grant        GM_getTab
// @grant        GM_saveTab
// @grant        GM_registerMenuCommand
// @grant        GM_unregisterMenuCommand
// ==/UserScript==

// Connects one tab to mcp-webbrowser and carries out its calls.
//
// Invariant: until the user allows this tab at this origin, nothing is sent and the page is not touched. The
// server's URL stays in this script's world, and its token is in no URL, since a browser reports blocked ones.

(() => {
  "use strict";

  const HELLO = ["mcp-webbrowser", 1, 3];
  const URL_KEY = "mcp-webbrowser-url";
  const INDICATORS = {
    title: { key: "mcp-webbrowser-indicator-title", label: "Tab title", on: true },
    toast: { key: "mcp-webbrowser-indicator-toast", label: "Toast on tab activation", on: true },
  };
  const PREFIXES = { connecting: "[○MCP]", connected: "[●MCP]", disconnected: "[⊗MCP]" };
  const ANY_PREFIX = /\[[○●⊗]MCP\] ?/g;

  // All in milliseconds.
  const RETRY_AFTER = [250, 1000, 5000];
  const CONNECTING_AFTER = 1500;
  const DISCONNECTED_AFTER = 30_000;
  const PING_EVERY = 15_000;
  const PARSING_LIMIT = 3000;
  const INJECTION_LIMIT = 200;
  const NAVIGATION_STARTS_WITHIN = 20;
  const TOAST_STAYS = 3000;

  const randomId = () =>
    Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const instance = randomId();
  // Without the Navigation API, an element with this ID could stand in its place.
  const navigation = typeof Navigation === "function" ? window.navigation : undefined;
  const encoder = new TextEncoder();
  const isConsole = () => document.querySelector('meta[name="anyevent-mcp-console"]') !== null;
  /** @type {(text: string, most: number) => string} */
  const shortened = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
  /** @type {(text: string | null | undefined) => string} */
  const collapsed = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const pageState = () => ({
    url: location.href.slice(0, 8192),
    title: document.title.replace(ANY_PREFIX, "").slice(0, 1024),
  });

  // ---- Reading the page

  const UNREAD = new Set(["script", "style", "noscript", "template", "head", "datalist"]);
  /** What is inside these is not drawn: a value, a fallback or a description. */
  const OPAQUE = new Set(["input", "select", "textarea", "audio", "video", "title", "desc", "metadata"]);
  const FIELDS = new Set(["input", "select", "textarea"]);
  const BUTTON_TYPES = new Set(["button", "submit", "reset", "image"]);
  const CONTROL_ROLES = /^(button|link|checkbox|radio|switch|tab|option|treeitem|menuitem\w*|(combo|text|search)box)$/;
  const GAPS = ["", " ", "\t", "\n"];
  const PIECE_LENGTH = 128;
  const MAX_OPTIONS = 60;
  const NAME_LENGTH = 100;
  const SECRET_NAME = /passw(or)?d|passphrase|one-time-code|(cc|card).?num|(?<![a-z])(pwd?|t?otp|cv[cv]|csc)(?![a-z])/i;

  /** @type {WeakMap<Element, number>} */
  const numbers = new WeakMap();
  /** @type {Map<number, WeakRef<HTMLElement>>} */
  const numbered = new Map();
  let nextNumber = 1;
  /** @type {{id: string, pieces: Piece[], rest: Generator<Piece, void>} | undefined} */
  let reading;
  /** By document or shadow root. `element.labels` would search the whole tree for each field.
   * @type {WeakMap<Node, Map<Element | null, HTMLLabelElement>>} */
  let labels = new WeakMap();
  /** A button that shows a password turns its field into an ordinary one. @type {WeakSet<Element>} */
  const secrets = new WeakSet();

  /** @param {Element} element */
  function isDrawn(element) {
    const { display, visibility } = getComputedStyle(element);
    return visibility === "visible" && (display === "contents" || element.getClientRects().length > 0);
  }

  /** The checkbox or radio button that a label is drawn in place of, or else `element`. @param {HTMLElement} element */
  function behind(element) {
    const field = element.localName === "label" && /** @type {HTMLLabelElement} */ (element).control;
    return field && field.matches("[type=checkbox], [type=radio]") && !isDrawn(field) ? field : element;
  }

  /** What kind of control `element` is, if any. @param {HTMLElement} element */
  function roleOf(element) {
    const { localName, type } = /** @type {HTMLInputElement} */ (behind(element));
    if (localName === "input") return BUTTON_TYPES.has(type) ? "button" : type;
    if (FIELDS.has(localName)) return localName;
    const role = element.getAttribute("role") ?? "";
    if (CONTROL_ROLES.test(role)) return role;
    if (localName === "a" && element.hasAttribute("href")) return "link";
    if (localName === "button" || localName === "summary") return "button";
    return element.isContentEditable && !element.parentElement?.isContentEditable ? "textbox" : undefined;
  }

  /** The start of the text that is drawn in `element`. `innerText` misses slots, and its cost grows with the whole
   * paragraph. @param {HTMLElement} element */
  function textIn(element) {
    let text = "";
    for (const piece of walk(element, true)) {
      text += piece.text;
      if (collapsed(text).length > NAME_LENGTH || text.length > 10 * NAME_LENGTH) break;
    }
    return text;
  }

  /** @param {HTMLElement} element */
  function labelOf(element) {
    const root = /** @type {Document} */ (element.getRootNode());
    if (!labels.has(root))
      labels.set(root, new Map(Array.from(root.querySelectorAll("label"), (it) => [it.control, it])));
    const label = labels.get(root)?.get(element);
    return label ? textIn(label) : "";
  }

  /** What tells a control from others. It must be unchanged when the control is used.
   * @param {HTMLElement} element @returns {Identity} */
  function identify(element) {
    const role = roleOf(element) ?? "clickable";
    const root = /** @type {Document} */ (element.getRootNode());
    const field = /** @type {HTMLInputElement} */ (element);
    const isField = FIELDS.has(element.localName);
    const attribute = (/** @type {string} */ name) => collapsed(element.getAttribute(name));
    const namers = attribute("aria-labelledby").split(" ");
    const name =
      collapsed(namers.map((id) => id && root.getElementById(id)?.textContent).join(" ")) ||
      attribute("aria-label") ||
      collapsed(isField ? labelOf(element) : element.isContentEditable ? "" : textIn(element)) ||
      (isField && role === "button" ? collapsed(field.value) : "") ||
      collapsed(element.querySelector("img[alt]")?.getAttribute("alt")) ||
      ["alt", "placeholder", "title", "name"].map(attribute).find(Boolean) ||
      "";
    const { href } = /** @type {HTMLAnchorElement} */ (element);
    const link =
      typeof href === "string" && href.startsWith(`${location.origin}/`) ? href.slice(location.origin.length) : href;
    return {
      role,
      name: shortened(name, NAME_LENGTH),
      ...(typeof link === "string" && link && { href: shortened(link, 300) }),
    };
  }

  /** @param {HTMLElement} element */
  const isDisabled = (element) => behind(element).matches(':disabled, [aria-disabled="true"], [inert], [inert] *');

  /** @param {HTMLInputElement} field */
  function isSecret(field) {
    const isMasked = /disc|circle|square/.test(getComputedStyle(field).getPropertyValue("-webkit-text-security"));
    const isNamedSo = ["autocomplete", "name", "id"].some((name) => SECRET_NAME.test(field.getAttribute(name) ?? ""));
    if (field.type === "password" || isMasked || isNamedSo) secrets.add(field);
    return secrets.has(field);
  }

  /** @param {HTMLOptionElement} option */
  const shownLabel = (option) => shortened(option.label, 60);

  /** Numbers a control, and gives its entry in the outline. @param {HTMLElement} element @returns {Control} */
  function describe(element) {
    const number = numbers.get(element) ?? nextNumber++;
    numbers.set(element, number);
    numbered.set(number, new WeakRef(element));
    /** @type {Control} */
    const control = { number, ...identify(element) };
    const field = /** @type {HTMLInputElement} */ (behind(element));
    if (element.localName === "select") {
      const { options, selectedOptions } = /** @type {HTMLSelectElement} */ (element);
      control.value = shortened(Array.from(selectedOptions, (option) => option.label).join(", "), 200);
      control.options = Array.from(options).slice(0, MAX_OPTIONS).map(shownLabel);
      if (options.length > MAX_OPTIONS) control.more_options = options.length - MAX_OPTIONS;
    } else if (["checkbox", "radio", "switch"].includes(control.role)) {
      control.checked = field.checked ?? element.getAttribute("aria-checked") === "true";
    } else if (FIELDS.has(element.localName) && control.role !== "button") {
      const shown = isSecret(field) ? "(hidden)" : shortened(field.value, 1000);
      if (field.value) control.value = shown;
    }
    if (isDisabled(element)) control.disabled = true;
    return control;
  }

  /** The nodes that are drawn inside `element`. @param {HTMLElement} element @returns {Node[]} */
  function drawnInside(element) {
    const { localName } = element;
    if (OPAQUE.has(localName)) return [];
    if (localName === "slot") return /** @type {HTMLSlotElement} */ (element).assignedNodes({ flatten: true });
    if (localName === "iframe" || localName === "frame") {
      // A frame's document does not inherit its visibility.
      if (!isDrawn(element)) return [];
      const inner = /** @type {HTMLIFrameElement} */ (element).contentDocument;
      return [inner?.documentElement ?? document.createTextNode("(a frame of another origin, not read)")];
    }
    const nodes = Array.from((element.shadowRoot ?? element).childNodes);
    const isFolded = localName === "details" && !element.hasAttribute("open");
    return isFolded ? nodes.filter((node) => node.nodeName === "SUMMARY") : nodes;
  }

  /** What a person would see, in short pieces. It is lazy, so that a result costs only as much as it holds.
   * @param {Node} root @param {boolean} [isPlain] Leaves out numbers, images and the marks of headings.
   * @returns {Generator<Piece, void>} */
  function* walk(root, isPlain = false) {
    const top = { nodes: [root], at: 0, gap: 0 };
    const stack = [{ ...top, isVisible: true, keepsBlanks: false, inControl: false }];
    let [gap, bullet, hasBegun] = [0, "", false];
    const lead = () => {
      const text = (hasBegun ? GAPS[gap] : "") + bullet;
      [gap, bullet, hasBegun] = [0, "", true];
      return text;
    };
    for (let parent; (parent = stack.at(-1));) {
      const node = parent.nodes[parent.at++];
      if (!node) {
        gap = Math.max(gap, parent.gap);
        stack.pop();
      } else if (node.nodeType === Node.TEXT_NODE && parent.isVisible) {
        const raw = node.nodeValue ?? "";
        const text = parent.keepsBlanks ? raw : collapsed(raw);
        if (!parent.keepsBlanks && /^\s/.test(raw)) gap ||= 1;
        for (let start = 0, end; start < text.length; start = end) {
          end = start + PIECE_LENGTH + Number((text.codePointAt(start + PIECE_LENGTH - 1) ?? 0) > 0xffff);
          yield { text: lead() + text.slice(start, end) };
        }
        if (!parent.keepsBlanks && /\s/.test(raw.slice(-1))) gap ||= 1;
      } else if (node.nodeType === Node.ELEMENT_NODE) {
        const element = /** @type {HTMLElement} */ (node);
        const { localName } = element;
        if (UNREAD.has(localName)) continue;
        const style = getComputedStyle(element);
        const { display } = style;
        if (display === "none" || display === "" || style.contentVisibility === "hidden") continue;
        const isInline = /^(inline|contents|ruby)/.test(display) && localName !== "br";
        const own = isInline ? Number(display.includes("-")) : display === "table-cell" ? 2 : 3;
        gap = Math.max(gap, own);
        const isVisible = style.visibility === "visible";
        const isHeading = !isPlain && isVisible && /^h[1-6]$/.test(localName) && element.textContent;
        if (isHeading) bullet = `${"#".repeat(Number(localName[1]))} `;
        // Scripts make anything clickable, and only the cursor shows it.
        const looksClickable = !parent.inControl && (style.cursor === "pointer" || element.hasAttribute("onclick"));
        const isControl = !isPlain && isVisible && (roleOf(element) !== undefined || looksClickable);
        if (isControl) {
          const control = describe(element);
          yield { text: `${lead()}[${control.number}]`, control };
        }
        const alt = !isPlain && localName === "img" && collapsed(element.getAttribute("alt"));
        const nodes = alt ? [document.createTextNode(` (image: ${alt}) `)] : drawnInside(element);
        const keepsBlanks = /^(pre|break-spaces)/.test(style.whiteSpace);
        stack.push({ nodes, at: 0, gap: own, isVisible, keepsBlanks, inControl: parent.inControl || isControl });
      }
    }
  }

  /** @param {{cursor?: string, max_bytes: number, first_number: number}} parameters */
  function readPage({ cursor, max_bytes, first_number }) {
    nextNumber = Math.max(nextNumber, first_number);
    if (!cursor) {
      labels = new WeakMap();
      for (const [number, element] of numbered) if (!element.deref()) numbered.delete(number);
      reading = { id: randomId().slice(0, 8), pieces: [], rest: walk(document.documentElement) };
    }
    const [, id, start] = cursor ? (/^(\w+)\.(\d+)$/.exec(cursor) ?? []) : ["", reading?.id, "0"];
    if (!reading || id !== reading.id || Number(start) > reading.pieces.length) {
      throw new Error("this cursor is not from the latest reading of this page; read again without it");
    }
    const page = { text: "", outline: /** @type {Control[]} */ ([]) };
    for (let index = Number(start), room = max_bytes; ; index++) {
      const piece = reading.pieces[index] ?? reading.rest.next().value;
      if (!piece) return page;
      reading.pieces[index] = piece;
      const json = JSON.stringify(piece.text) + (piece.control ? `${JSON.stringify(piece.control)},` : "");
      room -= (/[\u0080-\uffff]/.test(json) ? encoder.encode(json) : json).length - '""'.length;
      if (room < 0 && page.text) return { ...page, next_cursor: `${id}.${index}` };
      page.text += piece.text;
      if (piece.control) page.outline.push(piece.control);
    }
  }

  // ---- Using its controls

  /** `element`, and all that it is drawn inside of in its document. @param {Element} element */
  function lineage(element) {
    const all = [];
    for (let /** @type {Element | undefined} */ at = element; at;) {
      all.push(at);
      at = at.assignedSlot ?? at.parentElement ?? /** @type {ShadowRoot} */ (at.getRootNode()).host;
    }
    return all;
  }

  /** Such an address may hold text that a model typed, and a browser may run it under this script's lax policy.
   * @param {string | null | undefined} address */
  function refuseScript(address) {
    // As a URL parser, which also drops tabs and line ends.
    const [, code] = /^[\0- ]*javascript:(.*)$/is.exec(address?.replace(/[\t\n\r]/g, "") ?? "") ?? [];
    if (code !== undefined && !/^(void\(?0?\)?|undefined|false|returnfalse)?;*$/.test(code.replaceAll(" ", ""))) {
      throw new Error("it leads to a javascript: address, which was not followed; to run code, use execute");
    }
  }

  /** Checks every address that a click on `element` could follow. @param {Element} element */
  function refuseScriptsAround(element) {
    for (const around of lineage(element)) {
      if (around.localName === "a") refuseScript(around.getAttribute("href") ?? around.getAttribute("xlink:href"));
      const target = around.localName === "label" ? /** @type {HTMLLabelElement} */ (around).control : around;
      const button = /** @type {HTMLButtonElement | null} */ (target);
      if (button?.form && ["submit", "image"].includes(button.type)) {
        refuseScript(button.getAttribute("formaction") ?? button.form.getAttribute("action"));
      }
    }
  }

  /** The control with this number, if it is still what the caller was told. @param {Control} expected */
  function controlFor(expected) {
    const element = numbered.get(expected.number)?.deref();
    const refusal = (/** @type {string} */ why) => new Error(`element ${expected.number} ${why}; read the page again`);
    if (!element?.isConnected) throw refusal("is no longer on the page");
    if (!isDrawn(element)) throw refusal("is hidden now");
    labels = new WeakMap();
    const now = JSON.parse(wellFormedJson(identify(element)));
    if (now.role !== expected.role || now.name !== expected.name || now.href !== expected.href) {
      throw refusal("has changed since it was read");
    }
    const isInDialog = () => lineage(element).some((around) => around.matches("dialog:modal"));
    if (element.ownerDocument.querySelector("dialog:modal") && !isInDialog()) throw refusal("is behind a dialog");
    if (isDisabled(element)) throw refusal("is disabled");
    element.scrollIntoView({ block: "nearest", behavior: "instant" });
    return element;
  }

  const LIKE_A_USER = { bubbles: true, cancelable: true, composed: true };

  /** @param {HTMLElement} element */
  function click(element) {
    if (roleOf(element) === "file") throw new Error("only the user can choose a file");
    refuseScriptsAround(element);
    const view = element.ownerDocument.defaultView;
    const { x, y, width, height } = element.getBoundingClientRect();
    const where = { ...LIKE_A_USER, view, clientX: x + width / 2, clientY: y + height / 2, detail: 1 };
    const pointer = { ...where, pointerType: "mouse", isPrimary: true };
    element.dispatchEvent(new PointerEvent("pointerdown", { ...pointer, buttons: 1 }));
    if (element.dispatchEvent(new MouseEvent("mousedown", { ...where, buttons: 1 }))) element.focus();
    element.dispatchEvent(new PointerEvent("pointerup", pointer));
    element.dispatchEvent(new MouseEvent("mouseup", where));
    element.dispatchEvent(new MouseEvent("click", where));
  }

  /** @param {HTMLSelectElement} select @param {string} text */
  function choose(select, text) {
    const options = Array.from(select.options).filter((option) => !option.matches(":disabled"));
    const chosen = (select.multiple ? text.split("\n").filter(Boolean) : [text]).map((wanted) => {
      const exact = options.find((it) => it.label === wanted) ?? options.find((it) => it.value === wanted);
      if (exact) return exact;
      const cut = options.filter((it) => shownLabel(it) === wanted);
      if (cut.length === 1) return cut[0];
      // The outline does not show them all.
      const like = cut.length ? cut : options.filter((it) => it.label.toLowerCase().includes(wanted.toLowerCase()));
      const names = like.slice(0, 10).map((it) => JSON.stringify(it.label));
      const next = names.length ? `give one of ${names.join(", ")}` : "give a label as read-page shows it";
      throw new Error(`there is no option ${JSON.stringify(wanted)}; ${next}`);
    });
    select.selectedIndex = -1;
    for (const option of chosen) option.selected = true;
  }

  /** @param {HTMLInputElement} field @param {string} text */
  function enter(field, text) {
    if (field.readOnly) throw new Error("this field is read-only");
    if (field.maxLength >= 0 && text.length > field.maxLength) {
      throw new Error(`this field takes at most ${field.maxLength} characters`);
    }
    const before = field.value;
    field.value = text;
    // A field drops in silence what does not fit its type.
    if (field.value.trim().toLowerCase() !== text.trim().toLowerCase()) {
      field.value = before;
      throw new Error(
        `a field of type ${field.type} does not take this text; it has one line, and dates are YYYY-MM-DD`,
      );
    }
  }

  /** @param {HTMLElement} element @param {string} text */
  function fill(element, text) {
    const field = /** @type {HTMLInputElement} */ (element);
    const role = roleOf(element) ?? "clickable element";
    const isField = FIELDS.has(element.localName) && !["button", "checkbox", "radio", "file"].includes(role);
    if (role === "file") throw new Error("only the user can choose a file");
    if (!isField && !element.isContentEditable) throw new Error(`a ${role} takes no text; use click`);
    element.focus();
    if (!isField) {
      element.ownerDocument.getSelection()?.selectAllChildren(element);
      // Editors keep a model of their own, which follows this command and not a change to the tree.
      if (element.ownerDocument.execCommand(text ? "insertText" : "delete", false, text)) return;
      throw new Error("this editor did not take the text; click it, and try again");
    }
    if (role === "select") choose(/** @type {HTMLSelectElement} */ (element), text);
    else enter(field, text);
    element.dispatchEvent(new InputEvent("input", { ...LIKE_A_USER, inputType: "insertText", data: text }));
    element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** @param {HTMLElement} element */
  function pressEnter(element) {
    const key = { ...LIKE_A_USER, key: "Enter", code: "Enter", keyCode: 13 };
    const isUnhandled = ["keydown", "keypress"].every((type) => element.dispatchEvent(new KeyboardEvent(type, key)));
    element.dispatchEvent(new KeyboardEvent("keyup", key));
    const { form } = /** @type {HTMLInputElement} */ (element);
    if (!isUnhandled || !form) return;
    // A form's button may stand outside it.
    const all = /** @type {Document} */ (form.getRootNode()).querySelectorAll("input, button, select, textarea");
    const fields = /** @type {HTMLInputElement[]} */ (Array.from(all)).filter((field) => field.form === form);
    const invalid = fields.find((field) => !form.noValidate && field.matches(":invalid"));
    if (invalid) throw new Error(`filled, but not submitted: ${identify(invalid).name}: ${invalid.validationMessage}`);
    const button = fields.find((field) => field.type === "submit" || field.type === "image");
    if (button?.matches(":disabled")) throw new Error("filled, but not submitted: the form's button is disabled");
    if (button) refuseScriptsAround(button);
    else refuseScript(form.getAttribute("action"));
    if (button) button.click();
    else form.requestSubmit();
  }

  // ---- Running code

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

  // ---- Calls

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
    if (navigation) {
      const onNavigate = (/** @type {NavigateEvent} */ { destination, downloadRequest }) =>
        !destination.sameDocument &&
        downloadRequest === null &&
        /^https?:/.test(destination.url) &&
        leave(destination.url);
      navigation.addEventListener("navigate", onNavigate, { signal });
    } else {
      addEventListener("beforeunload", () => leave(location.href), { signal });
    }
    await act();
    await new Promise((resolve) => setTimeout(resolve, NAVIGATION_STARTS_WITHIN));
    if (!navigation) reportState();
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

  // ---- The connection

  /** What the manager keeps for this tab. @type {TabStore} */
  let store = {};
  /** Exists while this document is allowed. It ends the listeners and timers. @type {AbortController | undefined} */
  let session;
  /** @type {WebSocket | undefined} */
  let socket;
  /** @type {keyof typeof PREFIXES} */
  let status = "connecting";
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

  function start() {
    stop();
    session = new AbortController();
    const { signal } = session;
    [status, failures, lostAt] = ["connecting", 0, Date.now()];
    // A router sets the title right after the address.
    const onEntry = (/** @type {NavigationCurrentEntryChangeEvent} */ { navigationType }) =>
      queueMicrotask(() => reportState(navigationType === "push" || navigationType === "traverse"));
    navigation?.addEventListener("currententrychange", onEntry, { signal });
    document.addEventListener("visibilitychange", showToast, { signal });
    addEventListener("pagehide", () => stop(), { signal });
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

  function stop() {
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
    stop();
    showMenu();
  }

  // ---- Menu and indicators

  /** @type {unknown[]} */
  let menu = [];
  /** @type {HTMLElement | undefined} */
  let toast;

  /** @param {typeof status} next */
  function setStatus(next) {
    if (next === status) return;
    status = next;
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
    const prefix = session && INDICATORS.title.on ? PREFIXES[status] : "";
    const title = `${prefix} ${document.title.replace(ANY_PREFIX, "")}`.trim();
    // A title that is set while the head is parsed would come before the page's own.
    if (document.body && title !== document.title) document.title = title;
  }

  function showToast() {
    toast?.remove();
    if (!session || !INDICATORS.toast.on || document.hidden || !document.body) return;
    const host = (toast = document.createElement("div"));
    const box = host.attachShadow({ mode: "closed" }).appendChild(document.createElement("div"));
    const advice = status === "disconnected" ? ". Is mcp-webbrowser running, and is its URL current?" : "";
    box.textContent = `MCP access to this tab: ${status}${advice}`;
    box.role = "status";
    host.style.cssText =
      "all: initial; position: fixed; right: 16px; bottom: 16px; z-index: 2147483647; pointer-events: none";
    box.style.cssText = "padding: 8px 12px; border-radius: 6px; background: #222; color: #fff; font: 13px sans-serif";
    document.documentElement.append(host);
    if (status === "connected") setTimeout(() => host.remove(), TOAST_STAYS);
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
    start();
    showMenu();
  }

  async function configure() {
    if (!isSafeHere() || !(await askForUrl()) || !session) return;
    start();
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
    if (session) add(`Disconnect MCP access to this tab (${status})`, withdraw);
    else add("Allow MCP access to this tab", allow);
    if (session && isWelcome) add(`${isMarked ? "Unmark" : "Mark"} this tab for MCP`, () => send(["mark", !isMarked]));
    add("Configure MCP broker URL", configure);
    for (const indicator of Object.values(INDICATORS)) {
      add(`MCP indicator: ${indicator.label} (${indicator.on ? "on" : "off"})`, () => toggle(indicator));
    }
  }

  /** Goes on with an earlier page's opt-in, or withdraws it at another origin. */
  async function resume() {
    // A manager without these functions keeps an opt-in for one page only.
    if (typeof GM_getTab === "function") store = (await new Promise((resolve) => GM_getTab(resolve))) ?? {};
    const optIn = store.mcp_webbrowser;
    if (optIn?.enabled && optIn.origin !== location.origin) save({ ...optIn, enabled: false });
    for (const indicator of Object.values(INDICATORS)) indicator.on = await GM_getValue(indicator.key, true);
    if (store.mcp_webbrowser?.enabled) start();
    showMenu();
  }

  addEventListener("pageshow", (event) => event.isTrusted && event.persisted && resume());
  if (document.prerendering) document.addEventListener("prerenderingchange", resume, { once: true });
  else void resume();
})();
