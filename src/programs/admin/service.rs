//! Commands.

use crate::config::options::Command;

pub const COMMANDS: &[Command] = &[];
