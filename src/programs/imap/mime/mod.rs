//! Messages as their senders wrote them, turned into text, and drafts. Nothing here does I/O.
//!
//! Invariant: reading never fails. What is broken is shown as well as it can be.

pub mod draft;
mod headers;
mod structure;
mod transfer;

pub use headers::{Headers, envelope};
pub use structure::Part;
pub use transfer::Transfer;
