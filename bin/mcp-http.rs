fn main() -> std::process::ExitCode {
    anyevent_mcp::programs::http::main()
}
