//! Where configuration lives, and how settings and command lines are read.

mod completions;
pub mod credentials;
mod dirs;
#[cfg(test)]
mod fuzz;
pub mod ini;
pub(crate) mod json;
pub mod keys;
pub mod manual;
pub mod options;
pub mod paths;
mod settings;
pub mod store;
pub mod variables;

pub use dirs::{Dirs, create_private_dir};
pub use settings::{Layer, Setting, Settings};
