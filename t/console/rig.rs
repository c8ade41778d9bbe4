//! A running console, a stand-in for its page, and long audit trails. The benchmark uses them too.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::{Child, Stdio};

use tempfile::NamedTempFile;

use crate::http::rig::{Answer, Post, Wire};
use crate::support::{Home, Value, json, wait_for};

/// Dropping it kills the console.
pub struct Console {
    child: Child,
    output: NamedTempFile,
    links_taken: usize,
}

/// What a browser holds after signing in.
pub struct Visitor {
    pub port: u16,
    pub cookie: String,
    pub key: String,
}

impl Console {
    /// Replaces global.ini.
    pub fn start(home: &Home) -> Self {
        Self::start_with(home, &[])
    }

    /// The same, with these variables.
    pub fn start_with(home: &Home, variables: &[(&str, &str)]) -> Self {
        home.settings("[global]\napprove_yes = true\n");
        let output = NamedTempFile::new().unwrap();
        let mut command = home.command("anyevent-mcp", &["console", "--print-link"]);
        command.envs(variables.iter().copied());
        let child = command.stdin(Stdio::piped()).stdout(output.reopen().unwrap()).spawn().unwrap();
        Self { child, output, links_taken: 0 }
    }

    pub fn process_id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// The first link, and after that a new one each time.
    #[track_caller]
    pub fn link(&mut self) -> String {
        if self.links_taken > 0 {
            writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
        }
        self.links_taken += 1;
        wait_for("a link", || {
            assert!(self.child.try_wait().unwrap().is_none(), "the console ended");
            let output = self.output();
            let mut links =
                output.split_inclusive('\n').filter(|line| line.contains("#login=") && line.ends_with('\n'));
            links.nth(self.links_taken - 1).map(|link| link.trim().into())
        })
    }

    #[track_caller]
    pub fn sign_in(&mut self) -> Visitor {
        Visitor::sign_in(&self.link())
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// The port and the secret of a link.
pub fn parts(link: &str) -> (u16, &str) {
    let (port, secret) = link.strip_prefix("http://127.0.0.1:").unwrap().split_once("/#login=").unwrap();
    (port.parse().unwrap(), secret)
}

/// A request as the page sends it, without a session.
pub fn from_page(port: u16, name: &str, input: Value) -> Post {
    let host = format!("127.0.0.1:{port}");
    Post::json(&format!("/api/{name}"), input).with("Host", &host).with("Origin", &format!("http://{host}"))
}

pub fn log_in(port: u16, secret: &str) -> Answer {
    Wire::open(port).ask(&from_page(port, "login", json!({"link": secret})))
}

impl Visitor {
    #[track_caller]
    pub fn sign_in(link: &str) -> Self {
        let (port, secret) = parts(link);
        let answer = log_in(port, secret);
        let cookie = answer.assert(200, "key").header("set-cookie").unwrap().split(';').next().unwrap().into();
        Self { port, cookie, key: answer.json()["key"].as_str().unwrap().into() }
    }

    pub fn request(&self, name: &str, input: Value) -> Post {
        from_page(self.port, name, input).with("Cookie", &self.cookie).with("X-Console-Key", &self.key)
    }

    #[track_caller]
    pub fn ask(&self, request: &Post) -> Answer {
        Wire::open(self.port).ask(request)
    }

    /// The result of an operation that must succeed.
    #[track_caller]
    pub fn call(&self, name: &str, input: Value) -> Value {
        self.ask(&self.request(name, input)).assert(200, "").json()
    }

    /// Runs an operation that must fail with `part`.
    #[track_caller]
    pub fn refused(&self, name: &str, input: Value, part: &str) {
        self.ask(&self.request(name, input)).assert(422, part);
    }

    /// Waits until exactly one entry is pending.
    #[track_caller]
    pub fn the_entry(&self) -> Value {
        wait_for("one pending entry", || match self.call("requests", json!({})).as_array().unwrap().as_slice() {
            [entry] => Some(entry.clone()),
            _ => None,
        })
    }

    /// Every record that an audit query selects.
    #[track_caller]
    pub fn search(&self, mut query: Value) -> Vec<Value> {
        let mut records = Vec::new();
        loop {
            let page = self.call("audit", query.clone());
            records.extend(page["records"].as_array().unwrap().iter().cloned());
            if page["cursor"].is_null() {
                return records;
            }
            query["cursor"] = page["cursor"].clone();
        }
    }
}

/// Writes a trail, without its chain, in which record N reads `src/fileN.rs` and every thousandth is a denial.
/// It is spread over nine files, as rotation leaves it.
pub fn write_trail(home: &Home, records: usize) {
    home.mkdir(home.state_dir());
    let (per_file, prev) = (records.div_ceil(9), "5f".repeat(32));
    for (age, first) in (0..9).rev().zip((1..).step_by(per_file)) {
        let name = if age == 0 { "audit.jsonl".into() } else { format!("audit.{age}.jsonl") };
        let mut file = BufWriter::new(File::create(home.state_dir().join(name)).unwrap());
        for seq in first..(first + per_file).min(records + 1) {
            let (decision, outcome) = if seq % 1000 == 0 { ("deny", "denied") } else { ("allow", "ok") };
            let line = format!(
                r#"{{"v":1,"seq":{seq},"time":"2026-03-{:02}T12:00:00.000Z","program":"mcp-fs","instance":"code","user":null,"tool":"file-read","action":"read","grants":["workdir-read"],"decision":"{decision}","decided_by":"the user","outcome":"{outcome}","workdir":"/srv/shop","paths":["/srv/shop/src/file{seq}.rs"],"prev":"{prev}"}}"#,
                9 - age
            );
            writeln!(file, "{line}").unwrap();
        }
        file.flush().unwrap();
    }
}
