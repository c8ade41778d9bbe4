//! What tests of the listener share: servers on loopback, certificates, and a raw HTTP client.

mod certificates;
mod listening;
mod nginx;
mod wire;

pub use certificates::Certificates;
pub use listening::{Listening, TOKEN, example};
pub use nginx::Nginx;
pub use wire::{Answer, Post, Wire};
