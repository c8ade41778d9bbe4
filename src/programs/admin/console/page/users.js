// The users, and their URLs at the server that is selected.
//
// Invariant: a URL is on the screen only after the owner has asked for it.

import { call } from "./api.js";
import { badge, button, byId, complain, confirmed, element, focusHeading, suggest, tell, valuesOf } from "./dom.js";

/** @typedef {{name: string, principal: string, layer: string, owner: string, enabled: boolean}} User */

const server = byId("user-server");
const newUser = /** @type {HTMLFormElement} */ (byId("user-new"));

/** Widest sections first. */
let users = /** @type {User[]} */ ([]);

export async function show() {
  /** @type {{users: User[], programs: string[], instances: string[]}} */
  const listed = await call("users");
  users = listed.users;
  suggest("user-programs", listed.programs);
  suggest("user-instances", listed.instances);
  draw();
}

function draw() {
  const selected = valuesOf(server);
  const applying = users.filter(({ layer, owner }) => layer === "global" || selected[layer] === owner);
  const isInForce = (/** @type {User} */ user) => applying.findLast(({ name }) => name === user.name) === user;
  byId("user-list").replaceChildren(...users.map((user) => row(user, isInForce(user))));
}

/**
 * @param {User} user
 * @param {boolean} isInForce Whether this entry is the one that the selected server goes by.
 */
function row({ name, principal, layer, owner, enabled }, isInForce) {
  const entry = { user: name, [layer]: owner };
  const url = element("input", { class: "url", readonly: true, hidden: true, "aria-label": `URL of ${name}` });
  const copy = button("Copy URL", { class: "copy" }, async () => {
    url.value = (await call("users/url", { user: name, ...valuesOf(server) })).url;
    url.hidden = false;
    url.select();
    await navigator.clipboard.writeText(url.value).then(
      () => tell(`Copied the URL of ${name}. It holds a token, so keep it private.`),
      () => tell("The browser refused the clipboard. The URL is selected; copy it by hand.", "bad"),
    );
  });
  const revoke = button("Revoke", { class: "danger" }, async () => {
    const effect = "Their URLs stop working at once. Enabling them again gives new ones.";
    if (await confirmed(`Revoke ${name}?`, effect, "Revoke")) await change("revoke", entry);
  });
  const enable = button("Enable", {}, () => change("create", entry));
  return element(
    "div",
    { class: "row user", "data-user": principal },
    element("strong", {}, name),
    enabled ? badge("enabled", "good") : badge("revoked", "bad"),
    element("span", { class: "muted" }, layer === "global" ? "every server" : `${layer} ${owner}`),
    element("div", { class: "actions left" }, enabled ? [isInForce && copy, revoke] : enable),
    url,
  );
}

/**
 * @param {"create" | "revoke"} verb
 * @param {object} entry
 */
async function change(verb, entry) {
  const { done } = await call(`users/${verb}`, entry).finally(show);
  focusHeading("users");
  tell(done);
}

server.addEventListener("input", draw);
newUser.addEventListener("submit", (event) => {
  event.preventDefault();
  const { user, layer } = valuesOf(newUser);
  change("create", { user, [layer]: valuesOf(server)[layer] }).then(() => newUser.reset(), complain);
});
