// Keeps the userscript's values: those for all tabs, and those for one.

chrome.runtime.onUserScriptMessage.addListener(({ key, value }, sender, respond) => {
  const name = key ?? `tab ${sender.tab.id}`;
  const { session } = chrome.storage;
  const done = value === undefined ? session.get(name) : session.set({ [name]: value }).then(() => ({}));
  void done.then((found) => respond({ value: /** @type {Record<string, unknown>} */ (found)[name] }));
  return true;
});
