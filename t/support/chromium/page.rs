//! Uses one tab as a person would, with real key and mouse events, and looks at the result.

use std::sync::Arc;

use super::devtools::DevTools;
use crate::support::wait::poll;
use crate::support::{DEADLINE, Value, json};

/// A tab. It stays open until [`Page::close`] or the browser's end.
pub struct Page {
    devtools: Arc<DevTools>,
    target: Value,
    session: String,
}

impl Page {
    pub(super) fn attach(devtools: Arc<DevTools>, target: Value) -> Self {
        let attached = devtools.send(None, "Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        let session = attached.unwrap()["sessionId"].as_str().unwrap().to_owned();
        let page = Self { devtools, target, session };
        for domain in ["Page", "Runtime", "Log"] {
            page.send(&format!("{domain}.enable"), json!({}));
        }
        page
    }

    /// Sends any DevTools command to this tab and returns its result.
    #[track_caller]
    pub fn send(&self, method: &str, params: Value) -> Value {
        self.devtools.send(Some(&self.session), method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    /// The parameters of each DevTools event of this kind so far. `Page`, `Runtime` and `Log` are enabled.
    pub fn events(&self, method: &str) -> Vec<Value> {
        self.devtools.events(&self.session, method)
    }

    /// Goes to `url`, as if it were typed into the address bar, and waits until it has loaded.
    #[track_caller]
    pub fn go(&self, url: &str) {
        let outcome = self.send("Page.navigate", json!({"url": url}));
        assert!(outcome["errorText"].is_null(), "cannot open {url}: {outcome}");
        self.wait("document.readyState === 'complete'");
    }

    /// Loads the page again and waits for it.
    #[track_caller]
    pub fn reload(&self) {
        self.eval("window.beforeReload = true");
        self.send("Page.reload", json!({}));
        self.wait("!window.beforeReload && document.readyState === 'complete'");
    }

    /// Closes the tab.
    #[track_caller]
    pub fn close(&self) {
        self.devtools.send(None, "Target.closeTarget", json!({"targetId": self.target})).unwrap();
    }

    /// The value of a JavaScript expression in the page's world, whatever its content security policy.
    /// A promise is awaited, and an exception fails the test.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.try_eval(expression, None).unwrap_or_else(|error| panic!("{expression}: {error}"))
    }

    /// As [`Page::eval`], in the isolated world of the extension with this ID.
    #[track_caller]
    pub fn eval_in_extension(&self, id: &str, expression: &str) -> Value {
        let origin = format!("chrome-extension://{id}");
        let worlds = self.events("Runtime.executionContextCreated");
        let in_top_frame = |world: &&Value| world["origin"] == origin && world["auxData"]["frameId"] == self.target;
        let world = worlds.iter().map(|event| &event["context"]).rfind(in_top_frame);
        let world = world.expect("the extension has not run in this tab")["uniqueId"].as_str();
        self.try_eval(expression, world).unwrap_or_else(|error| panic!("{expression}: {error}"))
    }

    /// Waits until the expression is truthy, also across exceptions and navigations, and returns its value.
    #[track_caller]
    pub fn wait(&self, expression: &str) -> Value {
        let mut last = Ok(Value::Null);
        let found = poll(DEADLINE, || {
            last = self.try_eval(&format!("(async () => await ({expression}) || null)()"), None);
            last.clone().ok().filter(|value| !value.is_null())
        });
        let Some(value) = found else {
            let shown = self.try_eval("document.documentElement.innerText", None);
            panic!("waited in vain for {expression}: {last:?}\nerrors: {:?}\npage: {shown:?}", self.errors())
        };
        value
    }

    /// The rendered text of the first element that matches, once there is one.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let found = self.wait(&format!("[document.querySelector({}).innerText]", json!(selector)));
        found[0].as_str().unwrap_or_default().to_owned()
    }

    /// Waits until the page shows `part`.
    #[track_caller]
    pub fn wait_for_text(&self, part: &str) {
        self.wait(&format!("document.body.innerText.includes({})", json!(part)));
    }

    /// Clicks with the mouse in the middle of the first element that matches, once it is visible.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        let middle = self.wait(&format!(
            "(element => {{
                element.scrollIntoView({{block: 'center', behavior: 'instant'}});
                const box = element.getBoundingClientRect();
                return box.width > 0 && [box.x + box.width / 2, box.y + box.height / 2];
            }})(document.querySelector({}))",
            json!(selector)
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.send("Input.dispatchMouseEvent", event);
        }
    }

    /// Presses a key: a character, or a name such as `Enter`, after any of `Alt+`, `Control+` and `Shift+`.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let (mut key, mut modifiers) = (keys, 0);
        for (prefix, bit) in [("Alt+", 1), ("Control+", 2), ("Shift+", 8)] {
            if let Some(rest) = key.strip_prefix(prefix) {
                (key, modifiers) = (rest, modifiers | bit);
            }
        }
        let (code, text) = key_code_and_text(key);
        let text = if modifiers & 3 == 0 { text } else { "" };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code, "modifiers": modifiers});
            self.send("Input.dispatchKeyEvent", event);
        }
    }

    /// Types into whatever has the focus, key by key.
    #[track_caller]
    pub fn type_text(&self, text: &str) {
        text.chars().for_each(|key| self.press(&if key == '\n' { "Enter".to_owned() } else { key.to_string() }));
    }

    /// Accepts dialogs from now on, with this text for a `prompt`. `None`, as at first, dismisses them.
    pub fn answer_dialogs(&self, answer: Option<&str>) {
        self.devtools.answer_dialogs(&self.session, answer);
    }

    /// The message of each dialog so far.
    pub fn dialogs(&self) -> Vec<String> {
        let opened = self.events("Page.javascriptDialogOpening");
        opened.iter().map(|dialog| dialog["message"].as_str().unwrap().to_owned()).collect()
    }

    /// Sets the size of the window's content, in CSS pixels.
    pub fn viewport(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.send("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Sets `prefers-color-scheme`.
    pub fn dark_mode(&self, dark: bool) {
        let feature = json!({"name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" }});
        self.send("Emulation.setEmulatedMedia", json!({"features": [feature]}));
    }

    /// Uncaught exceptions, `console.error` calls, policy violations and failed loads so far.
    pub fn errors(&self) -> Vec<String> {
        let thrown = self.events("Runtime.exceptionThrown").into_iter().map(|event| failure(&event));
        let printed = self.events("Runtime.consoleAPICalled").into_iter().filter(|call| call["type"] == "error");
        let logged = self.events("Log.entryAdded").into_iter().filter(|event| event["entry"]["level"] == "error");
        let logged = logged.map(|event| format!("{} {}", event["entry"]["text"], event["entry"]["url"]));
        thrown.chain(printed.map(|call| call["args"].to_string())).chain(logged).collect()
    }

    fn try_eval(&self, expression: &str, world: Option<&str>) -> Result<Value, String> {
        let mut params = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        if let Some(world) = world {
            params["uniqueContextId"] = json!(world);
        }
        let mut outcome = self.devtools.send(Some(&self.session), "Runtime.evaluate", params)?;
        if outcome["exceptionDetails"].is_null() {
            Ok(outcome["result"]["value"].take())
        } else {
            Err(failure(&outcome))
        }
    }
}

fn failure(outcome: &Value) -> String {
    let details = &outcome["exceptionDetails"];
    details["exception"]["description"].as_str().map_or_else(|| details.to_string(), str::to_owned)
}

/// The virtual key code, which default actions go by, and the text that the key enters.
fn key_code_and_text(key: &str) -> (u32, &str) {
    const NAMED: [(&str, u32); 10] = [
        ("Backspace", 8),
        ("Tab", 9),
        ("Escape", 27),
        ("End", 35),
        ("Home", 36),
        ("ArrowLeft", 37),
        ("ArrowUp", 38),
        ("ArrowRight", 39),
        ("ArrowDown", 40),
        ("Delete", 46),
    ];
    match key.chars().collect::<Vec<_>>()[..] {
        [single] if single.is_ascii_alphanumeric() || single == ' ' => (single.to_ascii_uppercase().into(), key),
        [_] => (0, key),
        _ if key == "Enter" => (13, "\r"),
        _ => (NAMED.iter().find(|(name, _)| *name == key).unwrap_or_else(|| panic!("unknown key {key}")).1, ""),
    }
}
