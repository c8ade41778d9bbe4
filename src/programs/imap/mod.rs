//! mcp-imap: one mail account, read and organised under the owner's rules.

use std::process::ExitCode;

use crate::config::options::Program;
use crate::server::{App, Start};

/// Runs the program.
pub fn main() -> ExitCode {
    App::new(Program { name: "mcp-imap", ..Program::EMPTY }).main(|_| Ok(Start::Serve(())))
}
