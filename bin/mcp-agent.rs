fn main() -> std::process::ExitCode {
    anyevent_mcp::programs::agent::main()
}
