fn main() -> std::process::ExitCode {
    anyevent_mcp::programs::form_elicitation::main()
}
