//! `audit` and `audit verify`.

use std::mem;
use std::ops::ControlFlow;
use std::process::ExitCode;

use serde_json::Value;

use crate::config::Dirs;
use crate::config::options::{Args, print};
use crate::error::{Context, Result};
use crate::policy::audit::{ROTATE_BYTES, Trail};
use crate::policy::history::History;
use crate::programs::admin::json::json_line;
use crate::text::{count, escape};

const CHUNK_BYTES: usize = 64 << 10;

pub fn run(args: &Args) -> Result<ExitCode> {
    let trail = Trail::new(&Dirs::from_env()?.state, ROTATE_BYTES);
    let history = History::open(&trail)?;
    match &args.operands[..] {
        [] => list(history, args)?,
        [word] if word == "verify" => print(&(verify(history, &trail)? + "\n"))?,
        _ => bail!("usage: audit [verify]"),
    }
    Ok(ExitCode::SUCCESS)
}

/// Says that the trail is intact, or fails with the places where it is not.
pub fn verify(history: History, trail: &Trail) -> Result<String> {
    let (found, file) = (history.verify()?, trail.file(0));
    if !found.faults.is_empty() {
        bail!("the audit trail is not intact:\n{}", found.faults.join("\n"));
    }
    Ok(match found.records {
        0 => format!("{} holds no records.", file.display()),
        records => {
            format!("Intact: {}. The last one has the hash {}.", count(records as usize, "record"), found.last_hash)
        }
    })
}

fn list(history: History, args: &Args) -> Result<()> {
    let limit = args.value("limit").map(str::parse::<usize>).transpose().context(|| "--limit takes a whole number")?;
    let show = |line: &[u8], place: &dyn Fn() -> String| {
        let record: Value = serde_json::from_slice(line).unwrap_or_default();
        if !record.is_object() {
            remark!("{} is not a record", place());
        }
        let is_wanted = record.is_object() && (!args.has("denied") || record["decision"] == "deny");
        is_wanted.then(|| if args.has("json") { json_line(&record) } else { describe(&record) + "\n" })
    };
    let mut chunk = String::new();
    if let Some(limit) = limit {
        let mut latest = Vec::new();
        history.for_each_back(None, &mut |line| {
            if latest.len() == limit {
                return ControlFlow::Break(());
            }
            latest.extend(show(line, &|| "a line, which `audit verify` names,".into()));
            ControlFlow::Continue(())
        })?;
        chunk.extend(latest.into_iter().rev());
    } else {
        history.for_each(|file, number, line| {
            chunk.extend(show(line, &|| format!("{}:{number}: this line", file.display())));
            if chunk.len() >= CHUNK_BYTES { print(&mem::take(&mut chunk)) } else { Ok(()) }
        })?;
    }
    print(&chunk)
}

fn words<'a>(record: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    record[key].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The start of a record's command, or else of its paths, escaped.
pub fn subject(record: &Value) -> String {
    let quoted = |word: &str| if word.contains([' ', '"']) { Value::from(word).to_string() } else { word.into() };
    let subject = words(record, if record["command"].is_array() { "command" } else { "paths" }).map(quoted);
    escape::shortened(&subject.collect::<Vec<_>>().join(" "), 300)
}

fn describe(record: &Value) -> String {
    let text = |key: &str| record[key].as_str().unwrap_or("-");
    let user = record["user"].as_str().map(|user| format!(" {user}")).unwrap_or_default();
    let notes: String = words(record, "notes").map(|note| format!("; {note}")).collect();
    let subject = record["host"].as_str().map(|host| format!("on {host}: ")).unwrap_or_default() + &subject(record);
    let [time, program, instance, tool] = ["time", "program", "instance", "tool"].map(text);
    let [outcome, decision, by] = ["outcome", "decision", "decided_by"].map(text);
    escape::line(&format!("{time} {outcome:9} {program}/{instance}{user} {tool} {subject} [{decision}: {by}]{notes}"))
}
