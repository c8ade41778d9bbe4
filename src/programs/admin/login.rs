//! The command that signs in to an HTTP child.

use crate::config::options::Command;

pub const COMMANDS: &[Command] = &[];
