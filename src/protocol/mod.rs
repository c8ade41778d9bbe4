//! JSON-RPC and MCP messages of every revision. Nothing here does I/O.

mod output;

pub use output::Output;
