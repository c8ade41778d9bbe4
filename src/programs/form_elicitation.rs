//! anyevent-mcp-form-elicitation.
