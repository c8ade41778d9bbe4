//! `changes`, `undo` and `discard`: the owner's view of what mcp-fs changed.
//!
//! Invariant: all that a model chose is escaped before it reaches the terminal.

use std::process::ExitCode;
use std::time::Duration;

use super::json::json_line;
use crate::config::Dirs;
use crate::config::options::{Args, Command, Opt, print};
use crate::error::{Context, Result};
use crate::files::{Listed, Owner, Verb};
use crate::sys::clock;
use crate::text::escape;

const USUAL_LIMIT: usize = 50;
const PAGE_BYTES: usize = 4 << 20;

/// The table of these commands.
pub const COMMANDS: &[Command] = &[
    Command {
        name: "changes",
        operands: "[ID]",
        help: "List what mcp-fs has changed or staged, newest first, or show the diff of one change.",
        options: &[
            Opt::flag("json", "Print JSON lines."),
            Opt::value("limit", "COUNT", "How many to list. Default 50."),
            Opt::value("cursor", "CURSOR", "Where to go on in a diff that was cut."),
        ],
        run: |args| if args.operands.is_empty() { list(args) } else { show(args) },
    },
    Command {
        name: "undo",
        operands: "ID",
        help: "Give back what a change replaced, unless its files have changed since.",
        options: &[],
        run: |args| operate(args, Verb::Undo),
    },
    Command {
        name: "discard",
        operands: "ID",
        help: "Drop a staged change.",
        options: &[],
        run: |args| operate(args, Verb::Discard),
    },
];

fn owner() -> Result<Owner> {
    Ok(Owner::new(&Dirs::from_env()?))
}

fn list(args: &Args) -> Result<ExitCode> {
    let limit = args.value("limit").map_or(Ok(USUAL_LIMIT), str::parse).context(|| "--limit needs a whole number")?;
    let listed = owner()?.list(limit)?;
    if listed.is_empty() && !args.has("json") {
        print("There are no changes.\n")?;
    }
    for change in &listed {
        print(&if args.has("json") { json_line(serde_json::json!(change)) } else { lines(change) })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn lines(change: &Listed) -> String {
    let Listed { id, time, state, what, instance, user, workdir, note, .. } = change;
    let (time, user) = (clock::rfc3339(Duration::from_millis(*time)), user.as_ref().map(|user| format!(" for {user}")));
    let heading = format!(
        "{id:<12} {}Z {:<8} {instance}{} in {workdir}: {what}",
        &time[..19],
        state.name(),
        user.unwrap_or_default()
    );
    let details = [change.files_in_short(), note.clone().unwrap_or_default()];
    let details = details.iter().filter(|text| !text.is_empty()).map(|text| format!("    {}\n", escape::line(text)));
    [escape::line(&heading) + "\n"].into_iter().chain(details).collect()
}

fn show(args: &Args) -> Result<ExitCode> {
    let [id] = args.exactly()?;
    let cursor = args.value("cursor").map(str::parse).transpose()?.unwrap_or_default();
    let diff = owner()?.diff(id, cursor, PAGE_BYTES)?.to_string();
    print(&if args.has("json") {
        json_line(serde_json::json!({"id": id, "diff": diff}))
    } else {
        escape::block(&diff)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn operate(args: &Args, verb: Verb) -> Result<ExitCode> {
    let [id] = args.exactly()?;
    print(&(escape::line(&owner()?.operate(id, verb)?) + "\n"))?;
    Ok(ExitCode::SUCCESS)
}
