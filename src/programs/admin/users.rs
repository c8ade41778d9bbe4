//! Commands about the secret and managed users.

use crate::config::options::{Command, Opt};

pub const OPTIONS: &[Opt] = &[];

pub const COMMANDS: &[Command] = &[];
