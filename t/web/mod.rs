//! mcp-http.
