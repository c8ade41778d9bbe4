//! The official SDK's authorization server, and a user with a browser.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::*;

/// A stand-in that follows the redirects, as a browser does once the user has approved.
pub const BROWSER: &str = "curl --silent --location";

pub const LOGIN_FILE: &str = ".config/anyevent-mcp/logins/notes.json";

/// A running `server.py`, known to its home as `[client notes]`.
pub struct Provider {
    server: Child,
    pub origin: String,
    pub home: Home,
}

impl Provider {
    pub fn start() -> Self {
        let home = Home::create();
        let (python, script) = (cache_dir().join("python-clients/bin/python"), repository().join("t/oauth/server.py"));
        let mut command = home.command(python.to_str().unwrap(), &[script.to_str().unwrap()]);
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let origin = BufReader::new(server.stdout.take().unwrap()).lines().next().expect("server.py ended").unwrap();
        home.settings(&format!("[client notes]\nurl = {origin}/mcp\n"));
        Self { server, origin, home }
    }

    /// Changes the server's state, and returns all of it.
    pub fn control(&self, changes: Value) -> Value {
        self.post("/control", &changes)
    }

    pub fn post(&self, path: &str, body: &Value) -> Value {
        let (url, body) = (format!("{}{path}", self.origin), body.to_string());
        let answer = self.home.run("curl", &["-sS", "-H", "content-type: application/json", "-d", &body, &url]);
        serde_json::from_str(&answer.assert_success().stdout).unwrap()
    }

    pub fn login(&self, options: &[&str]) -> Finished {
        self.home.command("anyevent-mcp", &["login", "notes"]).args(options).env("BROWSER", BROWSER).run()
    }

    pub fn call_command(&self) -> Command {
        self.home.command("anyevent-mcp", &["call", "count", "--url", "notes"])
    }

    pub fn call(&self) -> Finished {
        self.call_command().run()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}
