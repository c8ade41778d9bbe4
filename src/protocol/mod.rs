//! JSON-RPC and MCP messages of every revision. Nothing here opens a file or a socket.

#[cfg(test)]
mod fuzz;
pub mod headers;
pub mod lines;
mod message;
mod output;
mod params;
mod revision;
pub mod wire;

pub use message::{Cancellation, Id, Invalid, Message, Packet, Request, RpcError, code};
pub use output::Output;
pub use params::{ClientFacts, Params, meta};
pub use revision::Revision;

/// The largest message that is sent or taken.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Passes a result that leaves room for its envelope. The work is done by then, so the error is in doubt.
pub(crate) fn sendable(result: String) -> crate::error::Result<String> {
    if result.len() > MAX_MESSAGE_BYTES - 4096 {
        return Err(error!("the result is larger than a message may be; ask for less").in_doubt(true));
    }
    Ok(result)
}
