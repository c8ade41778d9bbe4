//! Starts a headless Chromium with an empty profile and opens pages in it.
//!
//! Invariant: it reaches nothing but loopback, and it ends with its `Chromium`, or with the test process.

mod devtools;
mod page;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

use self::devtools::DevTools;
pub use self::page::Page;
use super::{SYSTEM_PATH, Value, is_root, json};

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--enable-unsafe-extension-debugging",
    // Without this, Debian's wrapper turns all extensions off.
    "--enable-remote-extensions",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--password-store=basic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
];

/// Chromium wants its pipe on descriptors 3 and 4.
const WITH_PIPE: &str = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >&2"#;

/// A running browser. `localhost`, `*.localhost` and `127.0.0.1` are the only hosts that it finds.
pub struct Chromium {
    child: Child,
    devtools: Arc<DevTools>,
    _home: TempDir,
}

impl Chromium {
    /// Starts it. Call `need_programs!("chromium")` first.
    pub fn start() -> Self {
        // Not a `Home`, whose path may be too long for the socket that Chromium keeps in it.
        let home = TempDir::new().unwrap();
        let log = home.path().join("chromium.log");
        let mut child = Command::new("/bin/sh")
            .args(["-c", WITH_PIPE, "sh"])
            .args(FLAGS)
            .args(is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", home.path().join("profile").display()))
            .arg("about:blank")
            .env_clear()
            .envs([("PATH", SYSTEM_PATH), ("LANG", "C.UTF-8")])
            .envs([("HOME", home.path()), ("TMPDIR", home.path())])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        let devtools = DevTools::over(child.stdin.take().unwrap(), child.stdout.take().unwrap(), log);
        Self { child, devtools, _home: home }
    }

    /// Loads the unpacked extension in `dir`, for pages that are opened from now on, and returns its ID.
    #[track_caller]
    pub fn load_extension(&self, dir: &Path) -> String {
        self.send("Extensions.loadUnpacked", json!({"path": dir}))["id"].as_str().unwrap().to_owned()
    }

    /// Opens a new tab and waits until `url` has loaded.
    #[track_caller]
    pub fn open(&self, url: &str) -> Page {
        let target = self.send("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let page = Page::attach(self.devtools.clone(), target);
        page.go(url);
        page
    }

    /// Sends any DevTools command to the browser itself and returns its result.
    #[track_caller]
    pub fn send(&self, method: &str, params: Value) -> Value {
        self.devtools.send(None, method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.child.id().try_into().unwrap()), Signal::SIGKILL).ok();
        self.child.wait().ok();
    }
}
