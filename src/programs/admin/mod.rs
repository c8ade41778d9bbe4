//! anyevent-mcp: the owner's commands.

mod changes;
mod client;
#[cfg(feature = "console")]
mod console;
mod doctor;
mod host;
mod json;
mod login;
mod owner;
mod pin;
mod service;
mod setup;
mod users;

use std::process::ExitCode;

use crate::config::keys;
use crate::config::options::{Args, Opt, Program};
use crate::error::Result;

const PROGRAM: Program = Program {
    name: "anyevent-mcp",
    summary: "manage MCP servers, their users and their rules",
    usage: &["[OPTION]... COMMAND [ARGUMENT]..."],
    description: "The owner's side of the MCP servers: it answers their requests, explains their decisions, \
                  manages their users and rules, and calls the tools of any MCP server.",
    options: &[users::OPTIONS],
    commands: &[
        setup::COMMANDS,
        doctor::COMMANDS,
        #[cfg(feature = "console")]
        console::COMMANDS,
        service::COMMANDS,
        owner::COMMANDS,
        changes::COMMANDS,
        users::COMMANDS,
        client::COMMANDS,
        pin::COMMANDS,
        login::COMMANDS,
    ],
    settings: &[keys::CLIENT],
    ..Program::EMPTY
};

/// Runs the program.
pub fn main() -> ExitCode {
    let inner = crate::sandbox::enter_if_inner(crate::files::serve).or_else(crate::client::stdio::enter_if_inner);
    if let Some(status) = inner {
        return status;
    }
    PROGRAM.main(run)
}

fn run(args: &Args) -> Result<ExitCode> {
    let command = args.command.ok_or_else(|| error!("name a command; --help lists them"))?;
    let takes_them = users::COMMANDS.iter().any(|own| own.name == command.name);
    if let Some(Opt { long, .. }) = users::OPTIONS.iter().find(|opt| args.has(opt.long) && !takes_them) {
        bail!("{} would ignore --{long}, which is for init and the user commands; leave it out", command.name);
    }
    (command.run)(args)
}
