//! mcp-vim.

/// Runs the program.
pub fn main() -> std::process::ExitCode {
    eprintln!("mcp-vim is not built yet");
    std::process::ExitCode::FAILURE
}
