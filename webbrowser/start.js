// Starts the script. It comes last, when all else is defined.

/** Goes on with an earlier page's opt-in, or withdraws it at another origin. */
async function resume() {
  // A manager without these functions keeps an opt-in for one page only.
  if (typeof GM_getTab === "function") store = (await new Promise((resolve) => GM_getTab(resolve))) ?? {};
  const optIn = store.mcp_webbrowser;
  if (optIn?.enabled && optIn.origin !== location.origin) save({ ...optIn, enabled: false });
  for (const indicator of Object.values(INDICATORS)) indicator.on = await GM_getValue(indicator.key, true);
  if (store.mcp_webbrowser?.enabled) beginSession();
  showMenu();
}

addEventListener("pageshow", (event) => event.isTrusted && event.persisted && resume());
if (document.prerendering) document.addEventListener("prerenderingchange", resume, { once: true });
else void resume();
