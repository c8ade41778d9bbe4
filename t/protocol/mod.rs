//! MCP on the wire, in every revision.
