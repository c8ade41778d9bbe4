// The types of the userscript, and of what a userscript manager gives it.

declare function GM_addElement(parent: Element, tag: string, attributes: object): HTMLElement | null | undefined;
declare function GM_getValue<T>(key: string, fallback: T): T | Promise<T>;
declare function GM_setValue(key: string, value: unknown): void | Promise<void>;
declare function GM_getTab(callback: (store: TabStore) => void): void;
declare function GM_saveTab(store: TabStore): void;
declare function GM_registerMenuCommand(label: string, action: () => unknown): unknown;
declare function GM_unregisterMenuCommand(entry: unknown): void;

interface Document {
  readonly prerendering?: boolean;
}

/** The user's leave for one tab. */
interface OptIn {
  id: string;
  enabled: boolean;
  /** Where it was given. */
  origin: string;
  /** Whether the server has yet to hear of it. */
  is_news: boolean;
}

interface TabStore {
  mcp_webbrowser?: OptIn;
}

interface Identity {
  role: string;
  name: string;
  href?: string;
}

/** An entry of the outline. */
interface Control extends Identity {
  number: number;
  value?: string;
  options?: string[];
  more_options?: number;
  checked?: boolean;
  disabled?: true;
}

/** A stretch of the page's text, which no result splits. */
interface Piece {
  text: string;
  control?: Control;
}

interface NewElement {
  tag: string;
  parent?: string;
  attributes?: Record<string, string>;
  properties?: Record<string, unknown>;
}

interface OpenCall {
  id: number;
  method: string;
  parameters: any;
  /** Ends the call's listeners. */
  over: AbortController;
  /** When `ready` was sent, until `proceed` comes. */
  readyAt?: number;
  /** Whether a navigation within the page ends it. */
  follows?: boolean;
}

type Handler = (parameters: any, call: OpenCall) => unknown;
