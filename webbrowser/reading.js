// Reads the page as a person would see it, and numbers its controls.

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
/** How many of them were alive at the last look. */
let numberedAlive = 0;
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
  if (!numbered.has(number)) numbered.set(number, new WeakRef(element));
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

/** Looks only when their count has doubled, so that the first part of a long page does not pay for all others. */
function forgetDeadControls() {
  if (numbered.size <= 2 * numberedAlive) return;
  for (const [number, element] of numbered) if (!element.deref()) numbered.delete(number);
  numberedAlive = numbered.size;
}

/** @param {{cursor?: string, max_bytes: number, first_number: number}} parameters */
function readPage({ cursor, max_bytes, first_number }) {
  nextNumber = Math.max(nextNumber, first_number);
  if (!cursor) {
    labels = new WeakMap();
    forgetDeadControls();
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
