// Uses a numbered control as a person would, if it is still what the caller read.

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
