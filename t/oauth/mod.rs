//! OAuth for HTTP servers: `anyevent-mcp login`, refreshing, and the conformance suite's scenarios.

mod conformance;
mod refreshing;
pub mod rig;
mod signing_in;
