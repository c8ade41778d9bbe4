//! A Chromium that runs a userscript as a manager would: through the extension in this folder, in a world of its own.

use std::ops::Deref;

use crate::support::chromium::{Chromium, Page};
use crate::support::{Value, json, repository, wait_for};

/// What managers give their scripts. It is why an added script runs under the page's own policy too.
pub const OPEN_POLICY: &str = "script-src 'self' 'unsafe-inline'";

pub struct Manager {
    chromium: Chromium,
    extension: String,
}

/// A tab, with the userscript's menu.
pub struct ManagedPage {
    page: Page,
    extension: String,
}

impl Manager {
    /// Starts a browser, and installs the script at `url`. Its world gets the content security `policy`.
    pub fn installing(url: &str, policy: &str) -> Self {
        let chromium = Chromium::start();
        let extension = chromium.load_extension(&repository().join("t/webbrowser/manager"));
        let page = chromium.open(url);
        let code = page.eval("document.body.textContent");
        page.go("chrome://extensions/");
        let leave = json!({"extensionId": extension, "userScriptsAccess": true});
        page.eval(&format!("chrome.developerPrivate.updateExtensionConfiguration({leave})"));
        page.go(&format!("chrome-extension://{extension}/manifest.json"));
        page.wait("chrome.userScripts");
        page.eval(&format!("chrome.userScripts.configureWorld({})", json!({"messaging": true, "csp": policy})));
        let js = json!([{"file": "grants.js"}, {"code": code}]);
        let script = json!([{"id": "script", "matches": ["http://*/*"], "runAt": "document_start", "js": js}]);
        page.eval(&format!("chrome.userScripts.register({script})"));
        page.close();
        Self { chromium, extension }
    }

    pub fn open(&self, url: &str) -> ManagedPage {
        ManagedPage { page: self.chromium.open(url), extension: self.extension.clone() }
    }
}

impl ManagedPage {
    /// Evaluates in the userscript's world.
    #[track_caller]
    pub fn eval_beside_script(&self, expression: &str) -> Value {
        self.eval_in_extension(&self.extension, expression)
    }

    /// Waits for the menu entry that starts like this, and returns its label.
    #[track_caller]
    pub fn entry(&self, start: &str) -> String {
        let find = format!("[...menu.keys()].find(label => label.startsWith({}))", json!(start));
        wait_for(&format!("the menu entry {start}"), || self.eval_beside_script(&find).as_str().map(String::from))
    }

    /// Chooses that entry.
    #[track_caller]
    pub fn choose(&self, start: &str) {
        self.entry(start);
        let run = format!("[...menu].find(([label]) => label.startsWith({}))[1]()", json!(start));
        self.eval_beside_script(&format!("Promise.resolve({run}).then(() => lastMessage)"));
    }

    /// Allows the tab, gives the server's `url` if asked, and waits for the connection.
    #[track_caller]
    pub fn allow(&self, url: &str) {
        self.answer_dialogs(Some(url));
        self.choose("Allow MCP access to this tab");
        self.entry("Disconnect MCP access to this tab (connected)");
    }
}

impl Deref for ManagedPage {
    type Target = Page;

    fn deref(&self) -> &Page {
        &self.page
    }
}
