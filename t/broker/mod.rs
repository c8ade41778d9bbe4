//! mcp-multibroker and its children.
