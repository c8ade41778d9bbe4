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
