fn main() -> std::process::ExitCode {
    anyevent_mcp::programs::imap::main()
}
