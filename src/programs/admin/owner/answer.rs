//! `approve`, `deny` and `answer`.
//!
//! Invariant: nothing is allowed or answered without the terminal, unless the owner has set `approve_yes`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::pending;
use crate::ask::Terminal;
use crate::ask::form::{Content, Form, Response, check_all};
use crate::ask::permission::{Answer, Prompt, Reply, Ruling};
use crate::ask::queue::{Conclusion, Entry, Queue, Subject};
use crate::config::options::{self, Args, print};
use crate::config::{Dirs, Settings};
use crate::error::{Error, Result};
use crate::text::{escape, names};

pub fn approve(args: &Args) -> Result<ExitCode> {
    let (queue, entry) = pending::find(args.exactly::<1>()?[0])?;
    let Some(prompt) = entry.subject.prompt() else {
        bail!("{0} is a question; use `anyevent-mcp answer {0}`", entry.id)
    };
    let always = wants_rule(args, &entry, prompt)?;
    let reply = match confirming_terminal(args)? {
        None if always => Some(prompt.narrowest_rule(Ruling::AllowAlways, "", args.value("lifetime"))),
        None => Some(prompt.allow_once()),
        Some(_) if args.has("lifetime") => bail!("--lifetime needs --yes; without it, the rule editor asks"),
        Some(mut terminal) => {
            terminal.present(&pending::screen(&entry)?)?;
            match always {
                true => prompt.edit_rule(Ruling::AllowAlways, "", &mut terminal)?,
                false => confirm(&mut terminal, "Allow this call once?")?.then(|| prompt.allow_once()),
            }
        }
    };
    settle(&queue, &entry, reply.map(|reply| json!(reply)), "approve")
}

pub fn deny(args: &Args) -> Result<ExitCode> {
    let entries = match args.has("all") {
        true if args.has("always") || !args.operands.is_empty() => bail!("--all takes no ID and no --always"),
        true => pending::all()?,
        false => vec![pending::find(args.exactly::<1>()?[0])?],
    };
    let reason = args.value("reason").unwrap_or_default().trim();
    for (queue, entry) in &entries {
        let output = match entry.subject.prompt() {
            Some(prompt) if wants_rule(args, entry, prompt)? => {
                json!(prompt.narrowest_rule(Ruling::DenyAlways, reason, args.value("lifetime")))
            }
            Some(_) => json!(Reply::new(Ruling::DenyOnce).with_message(reason)),
            None if args.has("always") => bail!("{} is a question, and no rule covers those", entry.id),
            None => json!(Response::Decline),
        };
        let conclusion = match queue.settle(&entry.id, &output, Some("anyevent-mcp deny"), None) {
            // It has been answered elsewhere, or has expired, since the list was made.
            Err(_) if args.has("all") && queue.open_entries()?.iter().all(|open| open.id != entry.id) => continue,
            conclusion => conclusion?,
        };
        print(&format!("{}\n", report(entry, &output, conclusion)?))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn answer(args: &Args) -> Result<ExitCode> {
    let words = args.operands.iter().chain(&args.rest).map(options::text).collect::<Result<Vec<_>>>()?;
    let Some((id, values)) = words.split_first() else { bail!("usage: answer ID [TEXT | FIELD=VALUE...]") };
    let (queue, entry) = pending::find(id)?;
    let Subject::Question { params } = &entry.subject else {
        bail!("{0} asks for permission; use `anyevent-mcp approve {0}` or `anyevent-mcp deny {0}`", entry.id)
    };
    let form = Form::parse(params)?;
    let response = match confirming_terminal(args)? {
        Some(mut terminal) if values.is_empty() => {
            Some(form.fill_in(&mut terminal)?).filter(|it| *it != Response::Cancel)
        }
        Some(mut terminal) => {
            let content = content_of(&form, values)?;
            terminal.present(&form.screen())?;
            terminal.say(&format!("Answer: {}\n", escape::line(&json!(content).to_string())))?;
            confirm(&mut terminal, "Send this answer?")?.then_some(Response::Accept { content })
        }
        None => Some(Response::Accept { content: content_of(&form, values)? }),
    };
    settle(&queue, &entry, response.map(|response| json!(response)), "answer")
}

/// Reads `FIELD=VALUE` pairs, or one text that goes to the first field that it fits.
fn content_of(form: &Form, values: &[&str]) -> Result<Content> {
    let field = |name: &str| form.fields.iter().find(|field| field.name == name);
    let mut content: Content =
        form.fields.iter().filter_map(|field| Some((field.name.clone(), field.default.clone()?))).collect();
    for value in values {
        let (field, typed) = match value.split_once('=').map(|(name, typed)| (name, field(name), typed)) {
            Some((_, Some(field), typed)) => (field, typed),
            Some((name, None, _)) if values.len() > 1 || names::nearest(name, names_of(form)).is_some() => {
                bail!("there is no field {}; {}", escape::shortened(name, 60), names::suggest(name, names_of(form)))
            }
            _ if values.len() > 1 => bail!("put quotes around the answer, or write FIELD=VALUE for each field"),
            _ => {
                let fitting = form.fields.iter().find(|field| field.check_typed(value).is_ok()).or(form.fields.first());
                (fitting.ok_or_else(|| error!("this form has no fields"))?, *value)
            }
        };
        content.insert(field.name.clone(), field.check_typed(typed)?.unwrap_or_default());
    }
    check_all(&form.fields, &content)
}

fn names_of(form: &Form) -> impl Iterator<Item = &str> {
    form.fields.iter().map(|field| field.name.as_str())
}

fn wants_rule(args: &Args, entry: &Entry, prompt: &Prompt) -> Result<bool> {
    if !args.has("always") {
        return if args.has("lifetime") { Err(error!("--lifetime needs --always")) } else { Ok(false) };
    }
    if matches!(entry.subject, Subject::Relayed { .. }) {
        bail!("{} comes from a child of {}, so only its own prompt can save a rule", entry.id, entry.server);
    }
    if !prompt.offers_rules() {
        bail!("{}", escape::line(prompt.once_only.as_deref().unwrap_or("No rule can be saved for this request.")));
    }
    Ok(true)
}

/// The terminal on which to confirm, unless `--yes` stands in for that.
fn confirming_terminal(args: &Args) -> Result<Option<Terminal>> {
    if args.has("yes") {
        return check_unattended("--yes").map(|()| None);
    }
    let mut terminal = Terminal::open().map_err(needs_terminal)?;
    terminal.discard_typed().map(|()| Some(terminal))
}

/// Says what to do about a terminal that cannot be opened.
pub fn needs_terminal(cause: Error) -> Error {
    error!("{cause}. The owner must run this command in a terminal of their own")
}

/// Fails unless the owner lets `option` stand in for the terminal.
pub fn check_unattended(option: &str) -> Result<()> {
    let file = Dirs::from_env()?.global_ini();
    if Settings::load(&file, &[], &[])?.flag("approve_yes")? != Some(true) {
        bail!(
            "{option} is off, so that a model with a shell does not approve itself. The owner can use a terminal, \
            or set approve_yes = true in the section [global] of {}",
            file.display()
        );
    }
    Ok(())
}

fn confirm(terminal: &mut Terminal, question: &str) -> Result<bool> {
    let typed = terminal.ask(&format!("\n{question} [y/N] "))?.unwrap_or_default();
    Ok(matches!(typed.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn settle(queue: &Queue, entry: &Entry, output: Option<Value>, command: &str) -> Result<ExitCode> {
    let id = &entry.id;
    let Some(output) = output else { bail!("nothing was done; {id} is still pending") };
    let conclusion = queue.settle(id, &output, Some(&format!("anyevent-mcp {command}")), None)?;
    print(&format!("{}\n", report(entry, &output, conclusion)?)).map(|()| ExitCode::SUCCESS)
}

/// What has come of answering `entry` with `output`, in escaped words.
pub fn report(entry: &Entry, output: &Value, conclusion: Conclusion) -> Result<String> {
    let id = &entry.id;
    let ruling = Reply::parse(output).ok().map(|reply| reply.decision);
    Ok(match conclusion {
        Conclusion::Unsaved(cause) => bail!("the rule could not be saved, so the call fails: {cause}"),
        Conclusion::Permission(Answer { rule: Some(rule), .. }) => {
            let Subject::Permission { rule_file, .. } = &entry.subject else { unreachable!("only these have rules") };
            format!("Saved in {}:\n{}", rule_file.display(), escape::block(rule.to_string().trim_end()))
        }
        // The child, which checks the answer, saves the rule or asks for more.
        _ if matches!(entry.subject, Subject::Relayed { .. }) && ruling.is_some_and(|it| !it.is_once()) => {
            format!("Passed on to the child of {}.", escape::line(&entry.server))
        }
        _ if output.get("rule").is_some() => "No rule was saved, because an existing one covers this.".into(),
        _ if ruling.is_some_and(Ruling::allows) => {
            format!("Approved {id}. The call goes on if it still waits, or runs once when it is repeated.")
        }
        _ if output["action"] != "accept" => format!("Denied {id}."),
        _ => format!("Answered {id}. The call goes on if it still waits, or gets the answer when it is repeated."),
    })
}
