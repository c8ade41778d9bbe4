// What all parts use. The server joins the parts into one function, so they share their names.

const ANY_PREFIX = /\[[○●⊗]MCP\] ?/g;

const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
const instance = randomId();
// Without the Navigation API, an element with this ID could stand in its place.
const navigationApi = typeof Navigation === "function" ? window.navigation : undefined;
const encoder = new TextEncoder();
// Each call asks this, so it must not search the whole page.
const isConsole = () => Boolean(document.head?.querySelector('meta[name="anyevent-mcp-console"]'));
/** @type {(text: string, most: number) => string} */
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
/** @type {(text: string | null | undefined) => string} */
const collapsed = (text) => (text ?? "").replace(/\s+/g, " ").trim();
const pageState = () => ({
  url: location.href.slice(0, 8192),
  title: document.title.replace(ANY_PREFIX, "").slice(0, 1024),
});
