//! The `anyevent-mcp` program.
