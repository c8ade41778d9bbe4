//! Makes a request and a result of this side's own from what the far end says.
//!
//! Invariant: tool, user, host and every scope of a rule come from this side, and so does whatever follows from the
//! arguments. A host can lie about itself, and gains nothing on another by it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::wire::{Found, Outcome, Ready, Setup};
use crate::config::paths;
use crate::error::{Error, Result};
use crate::policy::Request;
use crate::policy::vocabulary::FS;
use crate::programs::fs::commands::subject;
use crate::protocol::Output;
use crate::sandbox::Workdir;
use crate::server::Call;
use crate::server::workdirs::{Configured, Workdirs, parse_path, requests};
use crate::text::escape;

/// A prompt's own labels, which no fact may imitate.
const RESERVED_LABELS: [&str; 9] =
    ["host", "user", "workdir", "subject", "tool", "action", "reason", "grants", "sandbox"];

const MOST_NOTES: usize = 16;

/// What is known about the far end of one link.
pub struct Far {
    pub host: String,
    workdirs: Workdirs,
    pub is_isolated: bool,
    is_read_only: bool,
}

/// Where a tool's paths and workdir come from.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// The arguments name both.
    Files,
    /// They name the workdir of a command.
    Workdir,
    /// Both belong to a change or a job, which only the far end knows.
    Handle,
}

/// The actions that a tool can ask for.
fn nature(tool: &str) -> (&'static [&'static str], Reach) {
    match tool {
        "stat" | "list" | "find" => (&["inspect"], Reach::Files),
        "file-read" | "read-lines" | "grep" => (&["read"], Reach::Files),
        "file-write" | "file-edit" | "file-patch" => (&["write"], Reach::Files),
        "path-op" => (&["manage"], Reach::Files),
        "exec" => (&["exec"], Reach::Workdir),
        "vcs-diff" => (&["vcs-diff"], Reach::Workdir),
        "vcs-status" => (&["vcs-status"], Reach::Workdir),
        "vcs-log" => (&["vcs-log"], Reach::Workdir),
        "changes" => (&["read"], Reach::Handle),
        "change-op" => (&["read", "write", "manage"], Reach::Handle),
        "job" => (&["exec"], Reach::Handle),
        _ => (&[], Reach::Handle),
    }
}

/// Whether a call of `tool` can leave a job behind.
pub fn runs_command(tool: &str) -> bool {
    nature(tool).1 == Reach::Workdir
}

impl Far {
    pub fn new(host: &str, setup: &Setup, ready: Ready) -> Result<Self> {
        let configured = |Found { argument, logical, resolved }| {
            let is_plain = argument.starts_with('/') && !argument.contains("..");
            let fits = !is_plain || paths::normalise(argument.as_ref()) == Path::new(&logical);
            let id = setup.id_of(&argument).filter(|_| fits && logical.starts_with('/'));
            let id = id.ok_or_else(|| error!("it offers the workdir {} unasked", escape::shortened(&logical, 200)))?;
            let workdir = resolved.map(|resolved| Workdir { typed: (&logical).into(), resolved: resolved.into() });
            let workdir = workdir.map_err(|fault| Error::new(escape::shortened(&fault, 1000)));
            Ok(Configured { id, argument, workdir, logical: logical.into() })
        };
        let workdirs = ready.workdirs.into_iter().take(setup.workdirs.len()).map(configured).collect::<Result<_>>()?;
        let mode = setup.options.iter().rev().find_map(|option| option.strip_prefix("--sandbox="));
        let is_isolated = match mode {
            Some("none") => false,
            Some("auto") => ready.is_isolated,
            _ if ready.is_isolated => true,
            _ => bail!("it runs without the sandbox"),
        };
        let (workdirs, is_read_only) = (Workdirs::of(workdirs), setup.is_read_only());
        Ok(Self { host: host.into(), workdirs, is_isolated, is_read_only })
    }

    /// The request to decide on. One that does not fit the call is recorded as denied.
    pub fn vet(&self, claimed: Request, arguments: &Value, call: &Call) -> Result<Request> {
        let host = format!("remote {}", self.host);
        self.rebuild(claimed, arguments, call, &host).map_err(|why| {
            let mut request = Request::new(nature(call.tool_name()).0.first().unwrap_or(&""));
            request.dimensions.push(requests::host_dimension(&host));
            call.refuse(request, "this server", &format!("{} asked for what does not fit the call: {why}", self.host))
        })
    }

    fn rebuild(&self, claimed: Request, arguments: &Value, call: &Call, host: &str) -> Result<Request> {
        let (actions, reach) = nature(call.tool_name());
        if !actions.contains(&claimed.action.as_str()) {
            bail!("the action {}", escape::shortened(&claimed.action, 40));
        }
        let mut request = Request::new(&claimed.action);
        request.grants = FS.grants(claimed.grants.iter())?;
        if self.is_isolated {
            requests::refuse_writing(self.is_read_only || call.is_read_only(), &request.grants)
                .map_err(|_| error!("a grant to write"))?;
        }
        let workdir = match (reach, claimed.dimension("workdir")) {
            (Reach::Handle, named) => (self.workdirs.available())
                .find(|workdir| named.is_none_or(|named| workdir.typed.to_string_lossy() == named))
                .ok_or_else(|| error!("a workdir that is not served"))?,
            _ => self.workdirs.select(call.shared("workdir"))?,
        };
        add_subject(&mut request, &claimed, arguments)?;
        request.paths = if reach == Reach::Files { self.named_paths(workdir, arguments)? } else { claimed.paths };
        request.denied_as.extend(claimed.denied_as);
        let mut facts = claimed.facts;
        if facts.first().is_some_and(|(label, _)| label == Request::OPERATION) {
            request.reason = facts.remove(0).1;
        }
        request.facts = labelled(facts);
        requests::frame(&mut request, call, workdir, host, self.is_isolated);
        Ok(request)
    }

    fn named_paths(&self, workdir: &Workdir, arguments: &Value) -> Result<Vec<String>> {
        let texts: Vec<_> = match arguments["paths"].as_array() {
            Some(several) => several.iter().filter_map(Value::as_str).collect(),
            None => [arguments["path"].as_str().or(Some("")), arguments["copy"].as_str(), arguments["rename"].as_str()]
                .into_iter()
                .flatten()
                .collect(),
        };
        let locate = |text| Ok(self.workdirs.locate(workdir, &parse_path(text)?).to_string_lossy().into());
        texts.into_iter().map(locate).collect()
    }
}

/// A scope's label is all that a person sees of it, so no scope is taken over.
fn add_subject(request: &mut Request, claimed: &Request, arguments: &Value) -> Result<()> {
    let named = claimed.dimension("subject").unwrap_or_default();
    if request.action == "exec" {
        let (argv, environment) = match Vec::deserialize(&arguments["argv"]) {
            Ok(argv) => (argv, BTreeMap::deserialize(&arguments["env"]).ok()),
            // Input for a job, whose subject starts with its variables.
            Err(_) => {
                (claimed.command.clone(), BTreeMap::deserialize(&mut serde_json::Deserializer::from_str(named)).ok())
            }
        };
        subject::describe(request, &argv, &environment.unwrap_or_default());
        let asked = Vec::<String>::deserialize(&arguments["sandbox_grants"]).unwrap_or_default();
        if !FS.parse_grants(&asked.join(","))?.is_subset(&request.grants) {
            bail!("other grants");
        }
    } else if request.action.starts_with("vcs-") {
        let detected = Some(named).filter(|name| name.len() <= 8 && name.bytes().all(|byte| byte.is_ascii_lowercase()));
        subject::describe_backend(request, arguments["backend"].as_str().or(detected).unwrap_or("unknown"));
    }
    if request.dimension("subject").unwrap_or_default() != named {
        bail!("another subject");
    }
    Ok(())
}

/// Facts or details whose labels cannot pass for a prompt's own. A prompt escapes and bounds the texts.
pub fn labelled(mut texts: Vec<(String, String)>) -> Vec<(String, String)> {
    for (label, _) in &mut texts {
        let is_reserved = RESERVED_LABELS.iter().any(|word| label.trim().to_lowercase().starts_with(word));
        *label = format!("{}{}", if is_reserved { "Remote " } else { "" }, escape::shortened(label, 60));
    }
    texts
}

/// What goes into the audit trail of the far end's notes.
pub fn notes(notes: &[String]) -> Vec<String> {
    notes.iter().take(MOST_NOTES).map(|note| escape::shortened(note, 4000)).collect()
}

/// The result for the client. One that is far beyond the call's budget is left to be cut.
pub fn output(outcome: Outcome, arguments: &Value, call: &Call) -> Result<Output> {
    let (size, output) = match outcome {
        Outcome::Failed(fault) => return Err(Error::new(fault)),
        Outcome::InDoubt(fault) => return Err(Error::new(fault).in_doubt(true)),
        Outcome::Text(texts) => (texts.iter().map(|text| text.len() + 1).sum(), Output::Text(texts)),
        // A carriage return in JSON is a blank, and some clients would take it for the end of a message.
        Outcome::Object(json) if json.get().starts_with('{') => {
            (json.get().len(), Output::Object(json.get().replace('\r', " ")))
        }
        Outcome::Image { mime_type, data } if call.tool_name() == "file-read" && mime_type.starts_with("image/") => {
            (0, Output::Image { mime_type, data })
        }
        _ => bail!("the host answered with a result that this tool never gives"),
    };
    if arguments["max_bytes"].is_u64() || size <= 2 * call.server.max_result_bytes {
        call.budget(None);
    }
    Ok(output)
}
