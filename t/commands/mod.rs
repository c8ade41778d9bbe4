//! The `exec` and version-control tools of mcp-fs.
