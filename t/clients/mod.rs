//! The official MCP clients against our servers.
