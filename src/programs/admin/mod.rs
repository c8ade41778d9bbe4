//! anyevent-mcp: the owner's commands.

mod client;
mod login;
mod owner;
mod pin;
mod users;

use std::process::ExitCode;

use crate::config::keys;
use crate::config::options::Program;

const PROGRAM: Program = Program {
    name: "anyevent-mcp",
    summary: "manage MCP servers, their users and their rules",
    usage: &["[OPTION]... COMMAND [ARGUMENT]..."],
    description: "The owner's side of the MCP servers: it answers their requests, explains their decisions, \
                  manages their users and rules, and calls the tools of any MCP server.",
    options: &[users::OPTIONS],
    commands: &[owner::COMMANDS, users::COMMANDS, client::COMMANDS, pin::COMMANDS, login::COMMANDS],
    settings: &[keys::CLIENT],
    ..Program::EMPTY
};

/// Runs the program.
pub fn main() -> ExitCode {
    if let Some(status) = crate::client::stdio::enter_if_inner() {
        return status;
    }
    PROGRAM.main(|args| match args.command {
        Some(command) => (command.run)(args),
        None => bail!("name a command; --help lists them"),
    })
}
