//! Checks global.ini, for each server that it or a rule file speaks of.

use std::collections::BTreeSet;
use std::process::Command;

use super::report::Report;
use crate::client::http::Target;
use crate::config::credentials::Secret;
use crate::config::{Dirs, Layer, Settings, ini, store};
use crate::error::Result;
use crate::programs::admin::host::{self, SERVERS};
use crate::text::names;

/// A workdir for trials, which every sandbox shows anyway.
pub const TRIAL_WORKDIR: &str = "/usr/share";

/// The valid settings of one server.
pub struct Scope {
    pub program: &'static str,
    pub instance: String,
    /// False for an `[instance]` that could be any program's.
    pub is_certain: bool,
    pub settings: Settings,
}

/// Returns the scopes in which no fault was found. `profiles` are those that have rules.
pub fn check(report: &Report, dirs: &Dirs, profiles: &[(&'static str, String)]) -> Vec<Scope> {
    let (topic, file) = (report.about("settings"), dirs.global_ini());
    let Some(text) = topic.expect(store::read(&file)) else { return Vec::new() };
    let Some(sections) = topic.expect(ini::parse(&text, &file)) else { return Vec::new() };
    let mut wanted: BTreeSet<_> = profiles.iter().map(|(program, name)| (*program, name.as_str(), true)).collect();
    wanted.insert(("mcp-fs", "default", true));
    for section in &sections {
        match topic.expect(Layer::of_section(section, &file)).flatten() {
            Some((Layer::Program, name)) => match names::nearest(name, SERVERS) {
                Some(server) if server == name => drop(wanted.insert((server, "default", true))),
                Some(server) => topic.note(format!(
                    "{}:{}: only a program named {name} reads this section; did you mean {server}?",
                    file.display(),
                    section.line
                )),
                None => {}
            },
            Some((Layer::Instance, name)) if wanted.iter().all(|known| known.1 != name) => {
                wanted.insert(("mcp-fs", name, false));
            }
            Some((Layer::Client, name)) => {
                let named = Settings::parse(&text, &file, &[(Layer::Client, name)], &[]);
                let has_url = topic.expect(named).is_some_and(|settings| settings.get("url").is_some());
                if let Some(target) = has_url.then(|| topic.expect(Target::configured(dirs, name, None))).flatten() {
                    super::visit::check_url(&report.about(format!("[client {name}]")), target);
                }
            }
            _ => {}
        }
    }
    let read = |&(program, instance, is_certain): &(&'static str, &str, bool)| -> Result<Scope> {
        let settings = Settings::parse(&text, &file, &[(Layer::Program, program), (Layer::Instance, instance)], &[])?;
        Secret::of(&settings)?;
        if program == "mcp-fs" && is_certain && !text.is_empty() {
            try_start(instance)?;
        }
        Ok(Scope { program, instance: instance.into(), is_certain, settings })
    };
    let scopes: Vec<_> = wanted.iter().filter_map(|scope| topic.expect(read(scope))).collect();
    if scopes.len() == wanted.len() {
        topic.ok(format!("{} {}", file.display(), if file.exists() { "is valid" } else { "is not needed yet" }));
    }
    scopes
}

/// Only the server knows which values it takes. With no input it ends at once, so it needs no sandbox.
fn try_start(instance: &str) -> Result<()> {
    let Ok(program) = host::our_program("mcp-fs") else { return Ok(()) };
    let mut command = Command::new(program);
    command.args(["--stdio", "--quiet", "--sandbox", "none", "--ask", "none", "--name", instance, TRIAL_WORKDIR]);
    let ran = host::run(command)?;
    if !ran.succeeded {
        bail!("{}", ran.output.lines().next_back().unwrap_or("mcp-fs does not start").trim_start_matches("mcp-fs: "));
    }
    Ok(())
}
