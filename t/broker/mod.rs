//! mcp-multibroker and its children.

mod asking;
mod children_file;
mod command_line;
mod deciders;
mod examples;
mod guard;
mod library;
mod listing;
mod real;
mod relay;
mod reverse;
mod revisions;
pub mod rig;
mod sandboxed;
mod sessions;
mod supervision;
