//! mcp-agent: its loop against a scripted endpoint and real servers, and its wire format against Ollama.
#![cfg(all(feature = "agent", feature = "http"))]

mod endpoint;
mod interruptions;
mod ollama;
mod pauses;
pub mod rig;
mod servers;
mod steps;
