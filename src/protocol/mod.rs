//! JSON-RPC and MCP messages of every revision. Nothing here opens a file or a socket.

#[cfg(test)]
mod fuzz;
pub mod headers;
pub mod lines;
mod message;
mod output;
mod params;
mod revision;

pub use message::{Cancellation, Id, Invalid, Message, Packet, Request, RpcError, code, wire};
pub use output::Output;
pub use params::{ClientFacts, Params, meta};
pub use revision::Revision;

/// The largest message that is sent or taken.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
