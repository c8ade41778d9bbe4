//! mcp-http, against servers that each test starts on loopback. Names are resolved by `resolver.c` alone.
#![cfg(feature = "http")]

mod bodies;
mod credentials;
mod faults;
mod network;
mod permissions;
mod redirects;
mod requests;
mod rig;
pub mod site;
