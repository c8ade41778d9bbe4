fn main() -> std::process::ExitCode {
    anyevent_mcp::programs::webbrowser::main()
}
