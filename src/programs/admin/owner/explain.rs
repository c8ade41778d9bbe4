//! `explain`: what the rules would decide, and why.
//!
//! Invariant: the verdict comes from the function that servers call. Nothing is run or saved.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::{JSON, pending, rules};
use crate::ask::queue::Subject;
use crate::config::options::{self, Args, Opt, print};
use crate::config::{Dirs, Layer, Settings, paths};
use crate::error::{Context, Result};
use crate::policy::{AutoRule, Decider, Decision, Dimension, Matcher, Mismatch, Policy, Request, Rule, Scope};
use crate::policy::{Grants, Verdict, Vocabulary, mismatch};
use crate::programs::admin::json::json_line;
use crate::sandbox::{Mode, Sandbox, Workdir};
use crate::server::workdirs::requests::Use;
use crate::sys::clock;
use crate::text::escape;

pub const OPTIONS: &[Opt] = &[
    Opt::value("grants", "GRANTS", "The grants asked for. Default for mcp-fs: what the action needs for the paths."),
    Opt::value("workdir", "PATH", "The workdir. Default for mcp-fs: the current directory."),
    Opt::value("match", "NAME=VALUE", "Another dimension, such as user=global:alice. Repeatable."),
    Opt::value("tool", "TOOL", "The tool, which only automatic rules test."),
    Opt::value("auto-allow", "SPEC", "As on the server's command line."),
    Opt::value("auto-deny", "SPEC", "As on the server's command line."),
    JSON,
];

pub fn run(args: &Args) -> Result<ExitCode> {
    let words = args.operands.iter().map(options::text).collect::<Result<Vec<_>>>()?;
    let [profile, action, paths @ ..] = &words[..] else {
        bail!("usage: explain PROFILE ACTION [PATH]... [-- COMMAND...]")
    };
    let dirs = Dirs::from_env()?;
    let file = rules::file_of(profile, &dirs)?;
    let vocabulary = Vocabulary::of_file(&file);
    let (program, instance) = profile.split_once('-').unwrap_or((profile, "default"));
    let sections = [(Layer::Program, &*format!("mcp-{program}")), (Layer::Instance, instance)];
    let settings = Settings::load(&dirs.global_ini(), &sections, &[])?;
    let automatic = AutoRule::all(args, &settings, vocabulary)?;
    let policy = Policy::new(file, vocabulary, automatic);
    let request =
        match pending::all()?.into_iter().find(|(_, entry)| entry.id == *action).map(|(_, entry)| entry.subject) {
            Some(Subject::Permission { request, .. }) => *request,
            _ => {
                let mut request = described(args, &vocabulary.action(action)?, paths, program == "fs", vocabulary)?;
                if program == "fs" && !args.has("grants") {
                    request.grants = usual_grants(&request, &dirs, &settings)?;
                }
                request
            }
        };
    let verdict = policy.check(&request).context(|| "every call is denied")?;
    let passed = passed_over(&policy, &request, &verdict)?;
    print(&match args.has("json") {
        true => {
            let passed: Vec<_> = passed.iter().map(|(line, why)| json!({"line": line, "why": why})).collect();
            let (decision, by) = (verdict.decision.word(), policy.describe(&verdict.by));
            json_line(json!({"decision": decision, "decided_by": by, "message": verdict.message, "passed": passed}))
        }
        false => escape::block(&in_words(&policy, &request, &verdict, &passed)),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// The request that the command line describes.
fn described(args: &Args, action: &str, paths: &[&str], is_fs: bool, vocabulary: &Vocabulary) -> Result<Request> {
    let absolute = |path: &Path| std::path::absolute(path).map(|path| paths::normalise(&path).display().to_string());
    let workdir = args.value("workdir").or(is_fs.then_some("."));
    let workdir = workdir.map(|dir| absolute(dir.as_ref())).transpose().context(|| "--workdir")?;
    let below = Path::new(workdir.as_deref().unwrap_or("."));
    let mut request = Request {
        tool: args.value("tool").unwrap_or_default().into(),
        grants: vocabulary.parse_grants(args.value("grants").unwrap_or_default())?,
        paths: paths.iter().map(|path| absolute(&below.join(path))).collect::<Result<_, _>>().context(|| "PATH")?,
        command: args.rest.iter().map(|word| options::text(word).map(Into::into)).collect::<Result<_>>()?,
        ..Request::new(action)
    };
    let subject = (!request.command.is_empty()).then(|| json!(request.command).to_string());
    let mut dimensions = vec![("workdir", workdir), ("host", is_fs.then(|| "local".into())), ("subject", subject)];
    for assignment in args.values("match") {
        let (name, value) = assignment.split_once('=').ok_or_else(|| error!("--match takes NAME=VALUE"))?;
        vocabulary.dimension(name)?;
        dimensions.retain(|(other, _)| *other != name);
        dimensions.push((name, Some(vocabulary.literal(name, value).context(|| format!("--match {name}"))?)));
    }
    for (name, value) in dimensions.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        let scopes = vec![Scope::new(&value, Matcher::exactly(&value))];
        request.dimensions.push(Dimension { name: name.into(), label: name.into(), value, scopes });
    }
    let resolved = request.dimension("workdir").map(|workdir| paths::resolve(workdir.as_ref()));
    request.denied_as.extend(resolved.map(|path| ("workdir".into(), path.display().to_string())));
    Ok(request)
}

/// What mcp-fs would ask for, if it had only this workdir.
fn usual_grants(request: &Request, dirs: &Dirs, settings: &Settings) -> Result<Grants> {
    let usage = if ["write", "manage"].contains(&&*request.action) { Use::Change } else { Use::Read };
    let typed = PathBuf::from(request.dimension("workdir").unwrap_or_default());
    let workdir = Workdir { resolved: paths::resolve(&typed), typed };
    let sandbox = Sandbox::new(Mode::None, Path::new(""), dirs, settings, vec![workdir.clone()], false)?;
    let (homes, mut grants) = ([dirs.home.clone(), paths::resolve(&dirs.home)], Grants::default());
    for path in request.paths.iter().map(Path::new).chain(request.paths.is_empty().then_some(&*workdir.typed)) {
        let path = path.strip_prefix(&workdir.typed).map_or(path.into(), |rest| workdir.resolved.join(rest));
        grants.insert(usage.grant_for(&path, &workdir, false, &homes));
        if usage == Use::Change && sandbox.protects(&workdir, &path) {
            grants.insert("protected-write");
        }
    }
    Ok(grants)
}

/// The line of each other rule for this action, and why it did not decide.
fn passed_over(policy: &Policy, request: &Request, verdict: &Verdict) -> Result<Vec<(usize, String)>> {
    let (now, mut passed) = (clock::now().as_secs(), Vec::new());
    for rule in policy.saved()?.iter().filter(|rule| verdict.by != Decider::Rule(*rule.lines.start())) {
        let why = match mismatch(rule, request, &verdict.grants)? {
            Some(Mismatch::Action) => continue,
            _ if !rule.is_live(now) => "it has expired".into(),
            Some(Mismatch::Dimension(name)) => match request.dimension(name) {
                Some(value) => format!("match.{name} is {}, not {value}", rule.dimensions[name].source()),
                None => format!("it needs a {name}, and the request has none"),
            },
            Some(Mismatch::Grants) => grants_differ(rule, verdict),
            None => match &rule.path {
                Some(path) => format!("it closes only {}", path.display()),
                None => "it matches too, but comes too late".into(),
            },
        };
        passed.push((*rule.lines.start(), format!("{}: {why}", rule.decision.word())));
    }
    Ok(passed)
}

fn grants_differ(rule: &Rule, verdict: &Verdict) -> String {
    let own = rule.grants.clone().unwrap_or_default();
    let (wording, all, part) = match rule.decision {
        Decision::Deny => ("it is only for requests with", &own, &verdict.grants),
        _ => ("it lacks", &verdict.grants, &own),
    };
    format!("{wording} {}", all.iter().filter(|grant| !part.contains(grant)).collect::<Vec<_>>().join(", "))
}

fn in_words(policy: &Policy, request: &Request, verdict: &Verdict, passed: &[(usize, String)]) -> String {
    let mut text = match verdict.by {
        Decider::Default => "ask: no rule matches\n".into(),
        _ => format!("{}: {}\n", verdict.decision.word(), policy.describe(&verdict.by)),
    };
    text.extend(verdict.message.iter().map(|message| format!("Message: {message}\n")));
    let mut asked = format!("Request: action={} grants={}", request.action, request.grants);
    asked.extend(request.dimensions.iter().map(|dimension| format!(" {}={}", dimension.name, dimension.value)));
    asked.extend(request.paths.iter().map(|path| format!(" path={path}")));
    text += &(escape::line(&asked) + "\n");
    text.extend(passed.iter().map(|(line, why)| format!("Not the rule at line {line}, {}\n", escape::line(why))));
    if request.tool.is_empty() && policy.automatic().iter().any(|rule| rule.tool.is_some()) {
        text += "Some automatic rules name a tool; pass --tool to try them.\n";
    }
    if !policy.file().exists() {
        text += &rules::missing(policy.file());
    }
    if verdict.by == Decider::Default {
        text += &format!("This rule would allow it:\n{}", request.allowing_rule());
    }
    text
}
