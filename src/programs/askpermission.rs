//! anyevent-mcp-askpermission.
