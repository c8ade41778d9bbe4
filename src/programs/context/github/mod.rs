//! Reaches a workdir's repository through `gh api`, with the owner's login.
//!
//! Invariant: gh gets a path of our making and the caller's text as JSON on its input. It runs in `/`, so it reads
//! nothing of the workdir, and a request is never sent twice.

mod mirror;
mod plan;
mod post;
mod repository;
pub mod sync;

pub use mirror::render;
pub use plan::{Mode, Order, Side};
pub use repository::Repository;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::process::Command;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::workspace::Workspace;
use crate::error::{Context, Result};
use crate::policy::{Dimension, Permit};
use crate::sys::spawn::{self, Orphan, Waited};
use crate::text::escape;

/// The most that GitHub sends at once.
pub const PAGE_ITEMS: usize = 100;
const LARGEST_ANSWER: u64 = 64 << 20;
/// An approval that came at the last moment still leaves time for the request.
const LEAST_TIME: Duration = Duration::from_secs(8);
/// Ends the error of a request that may have had its effect.
const DOUBT: &str = "; the change may have been made, so repeat the call unchanged";
/// They would put colours or a log among gh's output.
const DISPLAY_VARIABLES: [&str; 4] = ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"];

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub state: String,
    pub html_url: String,
    pub updated_at: String,
    pub body: Option<String>,
    pub user: Option<User>,
    #[serde(default)]
    pub labels: Vec<Label>,
    #[serde(default)]
    pub comments: usize,
    /// Set if an endpoint for issues sent a pull request.
    pub pull_request: Option<Value>,
}

#[derive(Deserialize)]
pub struct Comment {
    pub id: i64,
    pub html_url: String,
    pub issue_url: String,
    pub created_at: String,
    pub updated_at: String,
    pub body: Option<String>,
    pub user: Option<User>,
}

#[derive(Deserialize)]
pub struct User {
    pub login: String,
}

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

/// The name of an account that may since have been deleted.
pub fn login(user: Option<&User>) -> &str {
    user.map_or("ghost", |user| &user.login)
}

/// Leave to use the repository.
pub struct Gh<'a> {
    pub repository: Repository,
    workspace: &'a Workspace<'a>,
    _permit: Permit,
}

impl<'a> Gh<'a> {
    pub fn to_read(workspace: &'a Workspace) -> Result<Self> {
        Self::authorize(workspace, Repository::of(workspace)?, "github-read", "", None)
    }

    /// The prompt shows `what` will be done, and the `text` that will be published.
    pub fn to_write(workspace: &'a Workspace, repository: Repository, what: &str, text: String) -> Result<Self> {
        if workspace.memory.places.read_only {
            bail!("This server is read-only, so it changes nothing on GitHub");
        }
        Self::authorize(workspace, repository, "github-write", what, Some(text))
    }

    fn authorize(
        workspace: &'a Workspace,
        repository: Repository,
        action: &str,
        what: &str,
        text: Option<String>,
    ) -> Result<Self> {
        let (mut request, name) = (workspace.request(action, &[]), repository.to_string());
        let dimension = Dimension::this_or_any("repository", "Repository", &name, "this repository", "any repository");
        request.dimensions.push(dimension);
        request.reason = what.into();
        request.facts.push(("Runs".into(), "gh, outside the sandbox, with your login".into()));
        let permit = match text {
            Some(text) => workspace.permit_to_publish(request, text)?,
            None => workspace.authorize(request)?,
        };
        workspace.call.note(format!("{name} {what}").trim_end());
        Ok(Self { repository, workspace, _permit: permit })
    }

    /// gh follows the redirect of an issue that was transferred, and that one is not ours to use.
    pub fn issue(&self, number: u64) -> Result<Issue> {
        let issue: Issue = self.get(&format!("issues/{number}"))?;
        if issue.number != number {
            bail!("issue {number} has moved to {}", escape::shortened(&issue.html_url, 200));
        }
        Ok(issue)
    }

    /// `path` starts at the repository.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send("GET", path, &Value::Null)
    }

    pub fn send<T: DeserializeOwned>(&self, method: &str, path: &str, body: &Value) -> Result<T> {
        self.api(method, &format!("repos/{}/{path}", self.repository.path), body)
    }

    fn api<T: DeserializeOwned>(&self, method: &str, endpoint: &str, body: &Value) -> Result<T> {
        let mut command = Command::new("gh");
        command.args(["api", "--method", method, &format!("--hostname={}", self.repository.host)]);
        command.arg(endpoint);
        if !body.is_null() {
            // From `-` it would send the body without its length, which some proxies refuse.
            command.args(["--header", "Content-Type: application/json", "--input", "/dev/stdin"]);
        }
        command.current_dir("/").env("GH_PROMPT_DISABLED", "1").env("GH_NO_UPDATE_NOTIFIER", "1");
        DISPLAY_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));

        let (ending, output, complaint) = self.run(command, &body.to_string()).map_err(|error| match error.kind() {
            ErrorKind::NotFound => error!("gh is not installed; the owner must install it and run `gh auth login`"),
            _ => error!("cannot run gh: {error}"),
        })?;
        let doubt = if method == "GET" { "" } else { DOUBT };
        match ending {
            Waited::Exited(status) if status.success() => {
                serde_json::from_str(&output).context(|| format!("GitHub's answer cannot be read{doubt}"))
            }
            Waited::Exited(status) => {
                let advice = match complaint.contains("(HTTP 4") {
                    _ if status.code() == Some(4) || complaint.contains("(HTTP 401)") => {
                        "; the owner must run `gh auth login`"
                    }
                    true => "",
                    false => doubt,
                };
                bail!("gh failed for {}: {}{advice}", self.repository, escape::shortened(complaint.trim(), 400))
            }
            Waited::TimedOut | Waited::Cancelled => bail!("gh did not answer in time{doubt}"),
        }
    }

    /// How it ended, with its output and its errors.
    fn run(&self, mut command: Command, input: &str) -> io::Result<(Waited, String, String)> {
        let (output, errors) = (File::from(spawn::memory_file(b"")?), File::from(spawn::memory_file(b"")?));
        command.stdin(spawn::memory_file(input.as_bytes())?).stdout(output.try_clone()?).stderr(errors.try_clone()?);
        let call = self.workspace.call;
        if call.cancel().is_cancelled() {
            return Err(io::Error::other("the call was cancelled"));
        }
        let deadline = call.deadline().max(Instant::now() + LEAST_TIME);
        let ending = spawn::spawn(command, Orphan::Killed)?.wait(Some(deadline), call.cancel())?;
        let text = |mut file: File| {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.take(LARGEST_ANSWER).read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok((ending, text(output)?, text(errors)?))
    }
}
