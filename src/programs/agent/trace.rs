//! Tells of a run's events, as they happen and afterwards.
//!
//! Invariant: whatever a model or a server wrote is escaped and shortened, and no URL is shown.

use std::collections::HashMap;
use std::fmt::Write;
use std::process::ExitCode;

use serde_json::json;

use super::events::{Entry, Event, Outcome, ToolCall};
use super::journal;
use crate::config::Dirs;
use crate::config::options::{self, Args};
use crate::error::Result;
use crate::text::escape;

const SHOWN_CHARS: usize = 300;

/// Words events. It remembers the calls that later events refer to.
#[derive(Default)]
pub struct Narrator {
    calls: HashMap<String, String>,
}

impl Narrator {
    pub fn knowing<'a>(calls: impl Iterator<Item = &'a ToolCall>) -> Self {
        Self { calls: calls.map(|call| (call.id.clone(), describe(call))).collect() }
    }

    /// Each line's first word, and the rest.
    pub fn lines(&mut self, event: &Event) -> Vec<(&'static str, String)> {
        let about = |id: &String| self.calls.get(id).map_or("", String::as_str);
        let line = match event {
            Event::Created { plan, .. } => ("task", format!("{} ({})", short(&plan.task), short(&plan.model))),
            Event::Resumed { .. } => ("resumed", String::new()),
            Event::Listed { offered, closed } => {
                let refusal = |(tool, why): (&String, &serde_json::Value)| {
                    ("refused", format!("{} at load: {}", short(tool), short(why.as_str().unwrap_or_default())))
                };
                let offered = ("tools", escape::shortened(&offered.join(", "), 4 * SHOWN_CHARS));
                return [offered].into_iter().chain(closed.iter().map(refusal)).collect();
            }
            Event::Replied { message, calls, .. } => {
                *self = Self::knowing(calls.iter());
                match message["content"].as_str().unwrap_or_default().trim() {
                    "" => return Vec::new(),
                    text => ("model", short(text)),
                }
            }
            Event::Garbled { advice } => ("malformed", short(advice)),
            Event::CallStarted { call } => ("call", about(call).into()),
            Event::Pending { request, .. } => ("pending", format!("as {}", short(request))),
            Event::Decided { request, approved } => (if *approved { "approved" } else { "denied" }, short(request)),
            Event::Repeated { call } => ("repeating", about(call).into()),
            Event::CallFinished { call, outcome, text, .. } => match outcome {
                Outcome::Ran => ("ran", short(text)),
                Outcome::Failed => ("error", short(text)),
                Outcome::Refused => ("refused", short(text)),
                Outcome::Malformed => ("malformed", short(text)),
                Outcome::Unknown => ("skipped", about(call).into()),
            },
            Event::Looping { .. } => ("loop", "the model was told that it repeats itself".into()),
            Event::Stopped { reason, detail } => (reason.word(), escape::shortened(detail, 4 * SHOWN_CHARS)),
        };
        vec![line]
    }
}

/// A call on one line.
pub fn describe(call: &ToolCall) -> String {
    format!("{} {}", escape::shortened(&call.tool, 80), short(&json!(call.arguments).to_string()))
}

/// Line ends would be noise on one line.
fn short(text: &str) -> String {
    escape::shortened(&text.replace('\n', " "), SHOWN_CHARS)
}

/// Writes a line to standard error.
pub fn tell(word: &str, text: &str) {
    remark!("{}", row("", word, text).trim_end());
}

fn row(start: &str, word: &str, text: &str) -> String {
    format!("{start}{word:<11} {text}").trim_end().to_owned() + "\n"
}

/// The command `trace`.
pub fn show(args: &Args) -> Result<ExitCode> {
    let (dirs, as_json) = (Dirs::from_env()?, args.has("json"));
    if args.operands.is_empty() {
        return list(&dirs, as_json);
    }
    let ([id], mut narrator, mut text) = (args.exactly()?, Narrator::default(), String::new());
    let read = journal::read(&dirs, id, &mut |entry| match as_json {
        true => drop(writeln!(text, "{}", json!(entry))),
        false => {
            let time = format!("{} ", second_of(&entry));
            text.extend(narrator.lines(&entry.event).iter().map(|(word, rest)| row(&time, word, rest)));
        }
    });
    options::print(&text).and(read).map(|()| ExitCode::SUCCESS)
}

fn list(dirs: &Dirs, as_json: bool) -> Result<ExitCode> {
    for id in journal::ids(dirs)? {
        let (mut task, mut time, mut state) = (String::new(), String::new(), "unfinished");
        let read = journal::read(dirs, &id, &mut |entry| {
            time = second_of(&entry);
            state = if let Event::Stopped { reason, .. } = entry.event { reason.word() } else { "unfinished" };
            if let Event::Created { plan, .. } = entry.event {
                task = plan.task;
            }
        });
        let state = if read.is_ok() { state } else { "unreadable" };
        options::print(&match as_json {
            true => format!("{}\n", json!({"run": id, "at": time, "state": state, "task": task})),
            false => row(&format!("{} {time} ", escape::line(&id)), state, &short(&task)),
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn second_of(entry: &Entry) -> String {
    format!("{}Z", escape::line(entry.at.split('.').next().unwrap_or_default()))
}
