//! Drives the official MCP clients, over stdio or HTTP.
//!
//! A driver in `drivers/` reads one job as JSON, connects, lists the tools, makes the calls in order,
//! reads resources, gets prompts and prints a report. It judges nothing: every assertion is made in Rust.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Home, Reply, Revision, Run, Value, cache_dir, json, repository};

/// Skips the test below level 1, or if the official clients are missing.
#[macro_export]
macro_rules! need_clients {
    () => {
        need_level_1!();
        if !$crate::support::clients_installed() {
            skip!("the official clients are missing; run helpers/install-tools clients");
        }
    };
}

/// Whether `helpers/install-tools clients` has run.
pub fn clients_installed() -> bool {
    ["node", "npm-clients", "python-clients"].iter().all(|set| cache_dir().join(set).join(".installed").exists())
}

/// An official client, and the protocol generation that it is told to use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Client {
    Python2025,
    Python2026,
    /// `@modelcontextprotocol/sdk`, which has only the 2025 revisions.
    Sdk2025,
    /// `@modelcontextprotocol/client`.
    TypeScript2025,
    TypeScript2026,
}

impl Client {
    /// Every client, in every generation that it speaks.
    pub const ALL: [Self; 5] =
        [Self::Python2025, Self::Python2026, Self::Sdk2025, Self::TypeScript2025, Self::TypeScript2026];

    /// The revision that it must agree on with one of our servers.
    pub fn revision(self) -> Revision {
        match self {
            Self::Python2026 | Self::TypeScript2026 => Revision::V2026_07,
            Self::Python2025 | Self::Sdk2025 | Self::TypeScript2025 => Revision::V2025_11,
        }
    }

    /// Plans a visit to a stdio server, which the client starts with this command's arguments and environment.
    pub fn stdio(self, home: &Home, server: &Command) -> Visit {
        let mut visit = self.plan(home);
        let argv = [server.get_program()].into_iter().chain(server.get_args());
        visit.job["argv"] = argv.map(OsStr::to_string_lossy).collect();
        visit.driver.env_clear().envs(server.get_envs().filter_map(|(name, value)| Some((name, value?))));
        visit.driver.current_dir(server.get_current_dir().unwrap_or(&home.dir()));
        visit
    }

    /// Plans a visit to a server that listens at an `http` or `https` URL.
    pub fn url(self, home: &Home, url: &str) -> Visit {
        let mut visit = self.plan(home);
        visit.job["url"] = url.into();
        visit
    }

    fn plan(self, home: &Home) -> Visit {
        let driver = match self {
            Self::Python2025 | Self::Python2026 => python(home, "visit.py"),
            Self::Sdk2025 | Self::TypeScript2025 | Self::TypeScript2026 => {
                // Node looks for packages beside the script.
                if !home.exists(".driver") {
                    home.write(".driver/visit.mts", home.read(drivers().join("visit.mts")));
                    home.symlink(cache_dir().join("npm-clients/node_modules"), ".driver/node_modules");
                }
                node(home, &home.path(".driver/visit.mts"))
            }
        };
        let job = json!({
            "library": if self == Self::Sdk2025 { "sdk" } else { "client" },
            "mode": if self.revision() == Revision::V2026_07 { "auto" } else { "legacy" },
            "argv": [], "url": "", "headers": {}, "answers": [], "calls": [], "reads": [], "prompts": [],
            "progress": false,
        });
        Visit { client: self, driver, job }
    }
}

/// What a client is to do on one connection.
pub struct Visit {
    client: Client,
    driver: Command,
    job: Value,
}

impl Visit {
    /// Adds a tool call.
    pub fn call(mut self, tool: &str, arguments: Value) -> Self {
        self.job["calls"].as_array_mut().unwrap().push(json!({"name": tool, "arguments": arguments}));
        self
    }

    /// Adds a resource to read after the calls. The resources are then listed too.
    pub fn read(mut self, uri: &str) -> Self {
        self.job["reads"].as_array_mut().unwrap().push(uri.into());
        self
    }

    /// Adds a prompt to get after the calls. The prompts are then listed too.
    pub fn prompt(mut self, name: &str, arguments: Value) -> Self {
        self.job["prompts"].as_array_mut().unwrap().push(json!({"name": name, "arguments": arguments}));
        self
    }

    /// Has every call ask for progress.
    pub fn with_progress(mut self) -> Self {
        self.job["progress"] = true.into();
        self
    }

    /// Adds the answer to the next form, such as `{"action": "accept", "content": {...}}`.
    /// A client without answers does not announce that it can show forms.
    pub fn answer(mut self, answer: Value) -> Self {
        self.job["answers"].as_array_mut().unwrap().push(answer);
        self
    }

    /// Sends this token in the `Authorization` header.
    pub fn bearer(mut self, token: &str) -> Self {
        self.job["headers"]["Authorization"] = format!("Bearer {token}").into();
        self
    }

    /// Trusts the certificate authority in this PEM file.
    pub fn trust(mut self, authority: &Path) -> Self {
        self.driver.env("SSL_CERT_FILE", authority).env("NODE_EXTRA_CA_CERTS", authority);
        self
    }

    /// Makes the visit. It must go through, in the client's revision; a tool error is an ordinary result.
    #[track_caller]
    pub fn run(mut self) -> Report {
        let finished = self.driver.run_with_input(self.job.to_string());
        assert!(finished.status.success(), "{:?} failed:\n{}", self.client, finished.stderr);
        let report: Value = serde_json::from_str(&finished.stdout).unwrap();
        assert_eq!(report["revision"], self.client.revision().name(), "the revision of {:?}", self.client);
        let list = |name: &str| report[name].as_array().unwrap().clone();
        Report {
            instructions: report["instructions"].as_str().unwrap_or_default().to_owned(),
            tools: list("tools"),
            results: list("results").into_iter().map(|result| Reply(json!({"result": result}))).collect(),
            forms: list("forms"),
            progress: list("progress"),
            resources: list("resources"),
            contents: list("contents"),
            prompts: list("prompts"),
            messages: list("messages"),
        }
    }
}

/// What the client's library handed to its caller.
#[derive(Debug)]
pub struct Report {
    pub instructions: String,
    pub tools: Vec<Value>,
    /// One for each call.
    pub results: Vec<Reply>,
    /// The parameters of each form that the server sent.
    pub forms: Vec<Value>,
    /// The progress values of all calls.
    pub progress: Vec<Value>,
    pub resources: Vec<Value>,
    /// The result of each read.
    pub contents: Vec<Value>,
    pub prompts: Vec<Value>,
    /// The result of each prompt.
    pub messages: Vec<Value>,
}

/// The command of the official conformance suite, still without arguments.
pub fn conformance(home: &Home) -> Command {
    node(home, &cache_dir().join("npm-clients/node_modules/.bin/conformance"))
}

/// The command that runs a script with the Node.js of `helpers/install-tools`.
pub fn node(home: &Home, script: &Path) -> Command {
    home.command(cache_dir().join("node/bin/node").to_str().unwrap(), &[script.to_str().unwrap()])
}

pub(super) fn python(home: &Home, driver: &str) -> Command {
    let python = cache_dir().join("python-clients/bin/python");
    home.command(python.to_str().unwrap(), &[drivers().join(driver).to_str().unwrap()])
}

fn drivers() -> PathBuf {
    repository().join("t/support/drivers")
}
