//! The commands of `anyevent-mcp` that have no topic of their own.

mod client;
mod owner;
