//! Tools, the path that every call takes, and the transports.
//!
//! Invariant: a transport only moves messages, and dispatch cannot tell transports apart.

mod app;
pub mod asking;
mod authorize;
pub mod brokered;
mod call;
mod changes;
mod client_log;
mod delegation;
mod dispatch;
mod filter;
pub mod listener;
pub mod log;
mod own_call;
pub mod reverse;
mod service;
mod session;
mod stamp;
mod startup;
pub mod stdio;
pub mod tool;
pub(crate) mod workdirs;

pub use app::{App, Relay, Start};
pub use authorize::{Preview, Previewer, Sequel};
pub use call::{Call, Caller, Outlet};
pub use changes::{Change, Changes, Feed};
pub(crate) use changes::{MAX_URI_BYTES, is_part_of};
pub use client_log::LogLevel;
pub(crate) use delegation::{Delegate, Principal, Task};
pub use dispatch::Server;
pub use filter::ToolFilter;
pub use service::Service;
pub use session::{Admitted, Job, Reply, Session};
pub use startup::Startup;
pub use tool::{Between, Hints, List, Run, Text, Tools};

pub use crate::{choice, record, tool};
