//! Asking a person: one prompt model, shown by YAD, a terminal, a helper program or the MCP client, and a queue
//! in which whatever is not answered waits.

mod asker;
pub mod client;
mod dialogs;
pub mod form;
mod helper;
mod interface;
pub mod mode;
pub mod permission;
pub mod queue;
pub mod rule_file;
pub mod screen;
mod terminal;
mod yad;

pub use asker::{Asker, Inquiry, Outcome};
pub use helper::read_request;
pub use interface::Interface;
pub use mode::Mode;
pub use terminal::Terminal;
