//! The file tools of mcp-fs.
