//! The tool `job`.
//!
//! Invariant: input can make a program do anything, so it needs the same leave as starting that program did.

use super::{Job, Patience, STOP_LIMIT};
use crate::error::Result;
use crate::policy::Request;
use crate::programs::fs::Fs;
use crate::programs::fs::commands::exec::seconds_to_wait;
use crate::programs::fs::commands::{stdin, subject};
use crate::protocol::Output;
use crate::server::{Call, Hints, Run, choice, tool};
use serde_json::json;
use std::time::Instant;

choice! {
    /// What to do with a job.
    pub enum Operation {
        List = "list",
        Poll = "poll",
        Stop = "stop",
        Input = "input",
    }
}

tool! {
    /// Follow what exec left running. Returns new output.
    "job" (Hints::CHANGES.open_world()) => pub struct JobTool {
        operation: Operation,
        id: Option<String>,
        /// Include the newline.
        stdin: Option<String>,
        /// End stdin.
        close: Option<bool>,
        /// Seconds; default: until it prints.
        wait: Option<f64>,
    }
}

impl Run<Fs> for JobTool {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let (wait, closes) = (seconds_to_wait(self.wait)?, self.close == Some(true));
        if (self.stdin.is_some() || closes) != (self.operation == Operation::Input) {
            bail!("the operation input needs stdin or close, and no other takes them");
        }
        let find = || match &self.id {
            Some(id) => fs.jobs.find(call, id),
            None => bail!("give the job's id; the operation list shows yours"),
        };
        let (job, patience) = match self.operation {
            Operation::List => {
                let jobs: Vec<_> = fs.jobs.of(call).iter().map(|job| job.summary()).collect();
                return Ok(Output::object(&json!({"jobs": jobs})));
            }
            Operation::Poll => (find()?, Patience::of_poll(wait)),
            Operation::Stop => {
                let job = find()?;
                job.stop();
                job.wait_for_end(call.deadline().max(Instant::now() + STOP_LIMIT));
                return job.report(call, Vec::new());
            }
            Operation::Input => {
                let job = find()?;
                send(fs, call, &job, self.stdin.as_deref().unwrap_or_default(), closes)?;
                (job, Patience::after_input(wait))
            }
        };
        job.wait(call, patience);
        job.report(call, Vec::new())
    }
}

fn send(fs: &Fs, call: &Call, job: &Job, text: &str, closes: bool) -> Result<()> {
    stdin::check_size(text.as_bytes())?;
    job.feed()?;
    let mut request = Request::new("exec");
    request.grants = job.grants.clone();
    subject::describe(&mut request, &job.argv, &job.environment);
    request.reason =
        format!("Send input to the running job {}{}", job.id, if closes { ", and then close its input" } else { "" });
    request.details.push(("View stdin".into(), text.into()));
    if !job.grants.is_subset(fs.authorize(call, &job.workdir, request)?.grants()) {
        bail!("Permission denied: the job runs with the grants {}, and input needs them all", job.grants);
    }
    job.write(call, text.as_bytes())?;
    if closes {
        job.close_input();
    }
    Ok(())
}
