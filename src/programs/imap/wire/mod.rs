//! The syntax of IMAP: commands out, responses in. Nothing here knows a socket.

mod command;
mod reply;
mod response;
pub mod uids;
pub mod utf7;

pub use command::Command;
pub use reply::Reply;
pub use response::{Item, Reader, Response, Status};
