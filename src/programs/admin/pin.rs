//! The command that pins a broker child.

use crate::config::options::Command;

pub const COMMANDS: &[Command] = &[];
