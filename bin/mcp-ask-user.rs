fn main() -> std::process::ExitCode {
    anyevent_mcp::programs::ask_user::main()
}
