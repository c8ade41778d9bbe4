//! `pending`, and finding an entry of the queue.
//!
//! Invariant: the queue of a server that its client started without `XDG_STATE_HOME` is found too.

use std::process::ExitCode;

use serde_json::{Value, json};

use crate::ask::form::Form;
use crate::ask::permission::Stage;
use crate::ask::queue::{Entry, Queue, Subject};
use crate::ask::rule_file::time_left;
use crate::ask::screen::Screen;
use crate::config::Dirs;
use crate::config::options::{Args, print};
use crate::error::Result;
use crate::programs::admin::json::json_line;
use crate::text::escape;

pub fn run(args: &Args) -> Result<ExitCode> {
    let in_full = !args.operands.is_empty();
    let entries = if in_full { vec![find(args.exactly::<1>()?[0])?] } else { all()? };
    if entries.is_empty() && !args.has("json") {
        print("Nothing is pending.\n")?;
    }
    for (_, entry) in &entries {
        print(&match (args.has("json"), in_full) {
            (true, _) => json_line(as_json(entry)),
            (false, true) => screen(entry).map(|screen| screen.details_inline() + &screen.summary())?,
            (false, false) => line(entry),
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Every open entry, with its queue.
pub fn all() -> Result<Vec<(Queue, Entry)>> {
    let mut entries = Vec::new();
    for queue in queues()? {
        entries.extend(queue.open_entries()?.into_iter().map(|entry| (queue.clone(), entry)));
    }
    Ok(entries)
}

/// The open entry `id`, with its queue.
pub fn find(id: &str) -> Result<(Queue, Entry)> {
    let found = queues()?.into_iter().map(|queue| queue.entry(id).map(|entry| (queue, entry)));
    found.reduce(|first, second| first.or_else(|error| second.map_err(|_| error))).expect("there is always one queue")
}

/// Our queue, and that of servers without `XDG_STATE_HOME` if it is another and exists.
pub fn queues() -> Result<Vec<Queue>> {
    Ok(Dirs::from_env()?.with_stripped().iter().map(Queue::new).collect())
}

/// Makes the calls that wait in either queue look at their rules again.
pub fn announce_rule_change(dirs: &Dirs) {
    dirs.with_stripped().iter().for_each(|dirs| Queue::new(dirs).ring());
}

/// All that the owner should see of an entry.
pub fn screen(entry: &Entry) -> Result<Screen> {
    Ok(match &entry.subject {
        Subject::Permission { prompt, .. } | Subject::Relayed { prompt } => prompt.screen(&Stage::default()),
        Subject::Question { params } => {
            let form = Form::parse(params)?;
            let facts = form.fields.iter().map(|field| (field.name.clone(), vec![field.describe()])).collect();
            Screen { facts, ..form.screen() }
        }
    })
}

fn line(entry: &Entry) -> String {
    let what = match &entry.subject {
        Subject::Question { params } => {
            format!("question: {}", params["message"].as_str().unwrap_or_default().replace('\n', " "))
        }
        Subject::Permission { prompt, .. } | Subject::Relayed { prompt } => {
            format!("{} ({}) {}", prompt.tool.as_deref().unwrap_or_default(), prompt.action, prompt.subject())
        }
    };
    let user = entry.user.as_ref().map(|user| format!(" for {}", escape::line(user))).unwrap_or_default();
    let (server, left) = (escape::line(&entry.server), time_left(entry.expires));
    format!("{}  {left:>10} left  {server}{user}  {}\n", entry.id, escape::shortened(&what, 160))
}

fn as_json(Entry { id, created, expires, server, user, subject }: &Entry) -> Value {
    let (kind, request) = match subject {
        Subject::Permission { prompt, .. } | Subject::Relayed { prompt } => ("permission", json!(prompt)),
        Subject::Question { params } => ("question", params.clone()),
    };
    json!({"id": id, "kind": kind, "created": created, "expires": expires, "server": server, "user": user, "request": request})
}
