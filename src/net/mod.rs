//! Sockets, TLS and HTTP, for both ends of a connection. Nothing here knows MCP.

pub mod address;
pub mod agent;
pub mod events;
#[cfg(test)]
mod fuzz;
pub mod http;
pub mod model_api;
pub mod oauth;
pub mod proxy;
pub mod stream;

#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
pub mod tls;
