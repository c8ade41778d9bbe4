//! The listener, its users and the HTTP client. Everything runs on loopback.

pub mod conformance;
pub mod rig;

mod admission;
mod api;
mod capacity;
pub mod client;
mod framing;
mod library;
mod official_clients;
mod streamable;
mod tls;
mod urls;
mod users;
