//! mcp-multibroker.
