//! MCP servers that keep their owner in control.
//!
//! To write one, start at [`server::App`] and [`tool!`]; `docs/library.md` is the tutorial.
//!
//! Each module uses only those declared before it.

#[macro_use]
pub mod error;

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod layout;

pub mod sys;

pub mod text;

pub mod protocol;

pub mod config;

pub mod net;

pub mod policy;

pub mod ask;

pub mod sandbox;

pub mod files;

pub mod server;

pub mod peers;

pub mod client;

pub mod programs;
