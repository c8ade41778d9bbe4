//! mcp-multibroker: one MCP connection for many servers.

use std::process::ExitCode;

use crate::config::options::Program;
use crate::server::{App, Start};

const PROGRAM: Program =
    Program { name: "mcp-multibroker", summary: "one MCP connection for many servers", ..Program::EMPTY };

/// Runs the program.
pub fn main() -> ExitCode {
    App::new(PROGRAM).main(|_| Ok(Start::Serve(())))
}
