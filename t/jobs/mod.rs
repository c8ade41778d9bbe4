//! Commands that outlive their calls.

mod following;
mod input;
mod joining;
mod lifetime;

use crate::sandbox::{READ, Ran, Shell, WRITE, homes, init_repository};
use crate::support::*;

/// Waits until the test creates `project/go`.
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// A job, and all that its results have shown.
pub struct Job {
    pub id: String,
    pub stdout: String,
    pub last: Value,
}

impl Job {
    /// Starts a shell script as a job, with these further arguments.
    #[track_caller]
    pub fn start(fs: &mut Session, script: &str, more: Value) -> Self {
        let mut arguments = json!({"argv": ["sh", "-ec", script], "wait": 0});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Self::of(fs.call("exec", arguments).object())
    }

    #[track_caller]
    fn of(result: Value) -> Self {
        let id = result["job"].as_str().unwrap_or_else(|| panic!("no job: {result:#}")).into();
        Self { id, stdout: result["stdout"].as_str().unwrap().into(), last: result }
    }

    /// Calls the tool `job` for it.
    #[track_caller]
    pub fn call(&mut self, fs: &mut Session, operation: &str, mut arguments: Value) -> &Value {
        (arguments["id"], arguments["operation"]) = (json!(self.id), json!(operation));
        self.last = fs.call("job", arguments).object();
        self.stdout += self.last["stdout"].as_str().unwrap();
        &self.last
    }

    /// Polls until it has printed `part`.
    #[track_caller]
    pub fn expect(&mut self, fs: &mut Session, part: &str) {
        wait_until(part, || {
            assert!(self.stdout.contains(part) || self.last["running"] == true, "{:#}", self.last);
            self.stdout.contains(part) || self.call(fs, "poll", json!({"wait": 0})).is_null()
        });
    }

    /// Waits for its end.
    #[track_caller]
    pub fn finish(&mut self, fs: &mut Session) -> Ran {
        assert_eq!(self.call(fs, "poll", json!({"wait": 50}))["running"], false);
        Ran(self.last.clone())
    }
}

fn list(fs: &mut Session) -> Vec<Value> {
    fs.call("job", json!({"operation": "list"})).object()["jobs"].as_array().unwrap().clone()
}

/// The `sleep` that a job of this server runs.
fn sleeper(server: &Process) -> Process {
    wait_for("sleep", || server.descendants().into_iter().find(|process| process.argv == ["sleep", "600"]))
}
