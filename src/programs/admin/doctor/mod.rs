//! `doctor`: finds what is wrong, and says how to mend it.
//!
//! Invariant: it mends nothing, prints no token, and calls no URL of another machine. Of the commands in clients'
//! files it starts only our own servers.

mod asking;
mod clients;
mod files;
mod listeners;
mod processes;
mod report;
mod rules;
mod sandbox;
mod settings;
mod visit;

use std::path::PathBuf;
use std::process::ExitCode;

use report::Report;

use super::host;
use super::service::Service;
use super::setup::clients::{ALL, Client};
use crate::config::options::{self, Args, Command, Opt};
use crate::config::{Dirs, paths};
use crate::error::Result;

pub const COMMANDS: &[Command] = &[Command {
    name: "doctor",
    operands: "[CLIENT]",
    help: "Check the configuration, rules, sandbox, ways to ask, ports, certificates, services, and the servers in \
        the files of all clients or of one. Fails if it finds a fault.",
    options: &[
        Opt::value("file", "FILE", "Check this file of CLIENT, such as a project's. Our servers in it are started."),
        Opt::flag("json", "Print JSON lines."),
    ],
    run,
}];

fn run(args: &Args) -> Result<ExitCode> {
    let dirs = Dirs::from_env()?;
    let chosen = match (&args.operands[..], args.has("file")) {
        ([], false) => None,
        ([client], _) => Some(Client::named(options::text(client)?)?),
        _ => bail!("usage: doctor [CLIENT [--file FILE]]"),
    };
    let report = &Report::new(args.has("json"));
    check_programs(report);
    files::check(report, &dirs);
    let profiles = rules::check(report, &dirs);
    let scopes = settings::check(report, &dirs, &profiles);
    sandbox::check(report, &scopes);
    asking::check(report, &dirs);
    listeners::check(report, &dirs, &scopes);
    processes::check(report, &dirs);
    check_services(report, &dirs);
    let file_of = |client: &Client| args.value("file").map_or_else(|| client.file(&dirs.home), PathBuf::from);
    let asked = ALL.iter().filter(|client| chosen.is_none_or(|chosen| chosen.name == client.name));
    clients::check(report, &dirs, asked.map(|client| (client, file_of(client))), chosen.is_some());
    report.finish()
}

fn check_programs(report: &Report) {
    let topic = report.about("programs");
    match (host::our_program("mcp-fs"), host::program("mcp-fs")) {
        (Err(why), _) => topic.fault(why),
        (Ok(own), Some(other)) if paths::resolve(&own) != paths::resolve(&other) => topic.note(format!(
            "the mcp-fs on PATH is {}, not {}; remove one, or give clients the full path",
            other.display(),
            own.display()
        )),
        (Ok(own), _) => topic.ok(own.display()),
    }
}

fn check_services(report: &Report, dirs: &Dirs) {
    for service in Service::all(dirs) {
        let topic = report.about(format!("service {}", service.name));
        match service.verify(dirs).map(|()| service.state()) {
            Err(why) => topic.fault(format!("{why}; install it again")),
            Ok(Err(why)) => topic.note(why),
            Ok(Ok(state)) if state.is_running() => topic.ok(state.describe()),
            Ok(Ok(state)) if state.has_failed() => {
                topic.fault(format!("{}; see {}", state.describe(), service.log_command()))
            }
            Ok(Ok(state)) => topic.note(format!("{}; installing it again starts it", state.describe())),
        }
    }
}
