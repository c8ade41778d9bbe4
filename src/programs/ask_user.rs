//! mcp-ask-user.
