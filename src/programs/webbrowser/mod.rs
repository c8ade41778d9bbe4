//! mcp-webbrowser.

/// Runs the program.
pub fn main() -> std::process::ExitCode {
    eprintln!("mcp-webbrowser is not built yet");
    std::process::ExitCode::FAILURE
}
