//! Checks the servers in clients' files: ours by a handshake, as the client would start them.
//!
//! Invariant: another maker's command is only looked for.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::report::{Report, Topic};
use super::rules;
use super::visit::{Visit, check_url};
use crate::client::http::Target;
use crate::client::stdio::{Launch, Observer, StdioTransport};
use crate::config::{Dirs, store, variables};
use crate::error::Result;
use crate::net::agent;
use crate::programs::admin::host::{self, LOGIN_VARIABLES};
use crate::programs::admin::setup::clients::{Client, Passing};
use crate::sandbox;
use crate::server::brokered::PROTOCOL_VARIABLE;
use crate::server::workdirs::logical_path;
use crate::text::count;
use crate::text::json::plain;

/// What the clients that strip variables keep.
const KEPT_VARIABLES: [&str; 7] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG"];

/// `is_required` makes it a fault if these files name no server.
pub fn check<'a>(report: &Report, dirs: &Dirs, files: impl Iterator<Item = (&'a Client, PathBuf)>, is_required: bool) {
    let mut has_none = true;
    for (client, file) in files {
        let topic = report.about(client.name);
        let found = topic.expect(store::read(&file).and_then(|text| {
            match client.doubt_about(&text, &file) {
                Some(doubt) if client.is_strict => topic.fault(doubt),
                Some(doubt) => topic.note(doubt),
                None => {}
            }
            entries(client, &text, &file)
        }));
        has_none &= found.as_ref().is_some_and(Vec::is_empty);
        for (name, entry) in found.into_iter().flatten() {
            let topic = &report.about(format!("{} {name}", client.name));
            Server { client, entry: &entry, dirs, topic }.check();
        }
    }
    let (topic, advice) = (report.about("clients"), "no server is set up; run `anyevent-mcp setup CLIENT DIR --write`");
    match (has_none, is_required) {
        (true, true) => topic.fault(advice),
        (true, false) => topic.note(advice),
        (false, _) => {}
    }
}

/// Those that are switched on, by name.
fn entries(client: &Client, text: &str, file: &Path) -> Result<Vec<(String, Value)>> {
    let members = |object: Value| if let Value::Object(members) = object { members } else { Default::default() };
    // Any name will do to find a member that is no object.
    client.get(text, file, &[client.servers, ""])?;
    let mut all: Vec<_> = members(client.get(text, file, &[client.servers])?).into_iter().collect();
    // Claude Code keeps the servers of single projects in the same file.
    for (directory, project) in members(client.get(text, file, &["projects"]).unwrap_or_default()) {
        for (name, mut entry) in members(project[client.servers].clone()).into_iter().filter(|it| it.1.is_object()) {
            entry["cwd"] = directory.as_str().into();
            all.extend(Path::new(&directory).is_dir().then(|| (format!("{name} of {directory}"), entry)));
        }
    }
    all.retain(|(_, entry)| entry["disabled"] != true && entry["enabled"] != false);
    Ok(all)
}

/// One entry.
struct Server<'a> {
    client: &'a Client,
    entry: &'a Value,
    dirs: &'a Dirs,
    topic: &'a Topic<'a>,
}

impl Server<'_> {
    fn check(&self) {
        let Self { entry, topic, .. } = self;
        let url = ["url", "httpUrl", "serverUrl"].into_iter().find_map(|key| entry[key].as_str());
        let tried = match (entry["command"].as_str(), url) {
            (Some(command), _) => {
                self.launch(command).map(|launch| self.check_command(launch).unwrap_or_else(|why| topic.fault(why)))
            }
            (None, Some(url)) => self.target(url).map(|target| check_url(topic, target)),
            (None, None) => return topic.fault("the entry has neither command nor url; remove it, or run setup"),
        };
        tried.unwrap_or_else(|why| topic.note(format!("not tried: {why}")));
    }

    /// A value as the client would read it, as far as we can tell.
    fn expanded(&self, value: &Value) -> Result<String> {
        let text = plain(value);
        if !self.client.expands(&text) {
            return Ok(text);
        }
        let text = variables::expand(&text.replace("${userHome}", "${HOME}"))?;
        if self.client.expands(&text) {
            bail!("it has a variable that only {} can fill in", self.client.name);
        }
        Ok(text)
    }

    fn pairs(&self, member: &str) -> Result<Vec<(String, String)>> {
        let is_unset = |name: &str| LOGIN_VARIABLES.contains(&name) && host::variable(name).is_none();
        let pair = |(name, value): (&String, &Value)| match self.expanded(value) {
            Err(_) if is_unset(name) => None,
            value => Some(value.map(|value| (name.clone(), value))),
        };
        self.entry[member].as_object().into_iter().flatten().filter_map(pair).collect()
    }

    fn target(&self, url: &str) -> Result<Target> {
        let url = self.expanded(&url.into())?;
        agent::parse_url(&url)?;
        let headers = [self.pairs("headers")?, self.pairs("http_headers")?].concat();
        let bearer = |name| host::variable(name).ok_or_else(|| error!("the variable {name} is not set"));
        let bearer = self.entry["bearer_token_env_var"].as_str().map(bearer).transpose()?;
        Ok(Target { headers, bearer, ..Target::named(&url)? })
    }

    fn launch(&self, command: &str) -> Result<Launch> {
        let arguments = self.entry["args"].as_array().into_iter().flatten().map(|word| self.expanded(word));
        let argv = [self.expanded(&command.into())].into_iter().chain(arguments).map(|word| word.map(OsString::from));
        let workdir =
            self.entry.get("cwd").map(|cwd| logical_path(&self.expanded(cwd)?, &self.dirs.home)).transpose()?;
        Ok(Launch { argv: argv.collect::<Result<_>>()?, environment: self.pairs("env")?, workdir, ..Launch::default() })
    }

    fn check_command(&self, mut launch: Launch) -> Result<()> {
        let (topic, command) = (self.topic, PathBuf::from(&launch.argv[0]));
        let own = host::server_named(&command);
        let again = match own {
            Some("mcp-fs") => {
                format!("run `anyevent-mcp setup {} DIR --name NAME --write --replace`", self.client.name)
            }
            _ => "set it in the entry's env".into(),
        };
        if command.is_relative() && command.components().count() > 1 {
            topic
                .note(format!("not tried: {} depends on where the client starts; give a full path", command.display()));
            return Ok(());
        }
        let search_path =
            launch.environment.iter().find(|(name, _)| name == "PATH").map(|(_, path)| OsString::from(path));
        let found =
            search_path.map_or_else(|| host::program(&command), |it| sandbox::find_program(command.as_ref(), &it));
        let Some(found) = found else {
            let advice = if own == Some("mcp-fs") { &again } else { "install it, or give its full path" };
            bail!("cannot find an executable {}; {advice}", command.display());
        };
        let Some(own) = own else {
            topic.ok(format!("{} exists; it is not ours, so it was not started", found.display()));
            return Ok(());
        };
        let has_stdio = launch.argv.iter().take_while(|word| *word != "---").any(|word| word == "--stdio");
        if !has_stdio && !launch.environment.iter().any(|it| it.0 == PROTOCOL_VARIABLE) {
            bail!("without --stdio, {own} listens on a port and never answers the client; add it to args");
        }
        self.check_login_variables(&launch, &again);
        launch.argv[0] = found.into();
        let (workdir, launch) = (launch.workdir.clone(), self.with_stripped_variables(launch));
        let open = || Ok(Box::new(StdioTransport::launch(launch.clone(), None, Arc::new(Silent))?) as _);
        match Visit::start(&open) {
            // Servers for editors and tabs keep a port, which the client's own copy has now.
            Err(why) if why.message().contains("already in use") && own != "mcp-fs" => topic.note(why),
            visit => self.check_answers(&visit?, own, workdir.as_deref(), &again)?,
        }
        Ok(())
    }

    fn is_passed(&self, name: &str) -> bool {
        let is_listed = self.entry["env_vars"].as_array().is_some_and(|names| names.contains(&name.into()));
        !self.client.strips_variables() || KEPT_VARIABLES.contains(&name) || is_listed
    }

    fn check_login_variables(&self, launch: &Launch, again: &str) {
        for (name, current) in LOGIN_VARIABLES.into_iter().filter_map(|name| Some((name, host::variable(name)?))) {
            match launch.environment.iter().find(|(own, _)| own == name) {
                Some((_, value)) if *value != current && self.client.passing == Passing::Copied => {
                    self.topic.note(format!("its {name} is {value}, but yours is {current}; {again}"))
                }
                None if !self.is_passed(name) && name == "DISPLAY" => {
                    self.topic.note(format!("the client does not pass on DISPLAY, so prompts open no window; {again}"))
                }
                _ => {}
            }
        }
    }

    /// Unsets by name, so that no value appears on a command line.
    fn with_stripped_variables(&self, mut launch: Launch) -> Launch {
        let is_given = |name: &str| launch.environment.iter().any(|(own, _)| own == name);
        let is_name = |name: &str| {
            !name.starts_with(char::is_numeric) && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
        };
        let ours = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let stripped: Vec<_> = ours.filter(|name| is_name(name) && !self.is_passed(name) && !is_given(name)).collect();
        if !stripped.is_empty() {
            let script = format!("unset {}; exec \"$@\"", stripped.join(" "));
            launch.argv.splice(..0, ["/bin/sh", "-c", &script, "sh"].map(OsString::from));
        }
        launch
    }

    fn check_answers(&self, visit: &Visit, program: &str, started_in: Option<&Path>, again: &str) -> Result<()> {
        let topic = self.topic;
        let faults_before = topic.faults();
        if program == "mcp-multibroker" {
            for (prefix, found) in visit.call("discover-brokers")?.as_object().into_iter().flatten() {
                found["error"].as_str().into_iter().for_each(|why| topic.fault(format!("child {prefix}: {why}")));
            }
        }
        let overview = if program == "mcp-fs" { visit.call("workdirs")? } else { Value::Null };
        let texts = |member: &str| overview[member].as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str());
        texts("unavailable_workdirs")
            .for_each(|why| topic.fault(format!("{why}; bring it back, or take it out of args")));
        if overview["sandbox"] == "UNSANDBOXED" {
            topic.note("it runs without a sandbox; install bubblewrap, and take --sandbox out of args");
        }
        if let Some(rule_file) = overview["rules_file"].as_str().map(Path::new) {
            if !rule_file.starts_with(&self.dirs.config) {
                let (theirs, ours) = (rule_file.display(), self.dirs.config.display());
                topic.fault(format!("it reads {theirs}, but your configuration is in {ours}; {again}"));
            }
            for workdir in texts("workdirs").map(|typed| started_in.unwrap_or(Path::new("")).join(typed)) {
                let spelt = logical_path(&workdir.to_string_lossy(), &self.dirs.home)?;
                rules::check_spelling(topic, rule_file, &spelt.to_string_lossy());
            }
        }
        if topic.faults() == faults_before {
            topic.ok(format!("{program} answers, with {}", count(visit.tools.len(), "tool")));
        }
        Ok(())
    }
}

/// A server's last words come with the error.
struct Silent;

impl Observer for Silent {
    fn remarked(&self, _: &str) {}
}
