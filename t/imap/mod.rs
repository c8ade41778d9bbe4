//! mcp-imap.
