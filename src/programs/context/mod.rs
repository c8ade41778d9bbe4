//! mcp-context.

/// Runs the program.
pub fn main() -> std::process::ExitCode {
    eprintln!("mcp-context is not built yet");
    std::process::ExitCode::FAILURE
}
