//! mcp-agent.

/// Runs the program.
pub fn main() -> std::process::ExitCode {
    eprintln!("mcp-agent is not built yet");
    std::process::ExitCode::FAILURE
}
