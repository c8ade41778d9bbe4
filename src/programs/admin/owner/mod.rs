//! Commands about rules, pending requests and the audit trail.

use crate::config::options::Command;

pub const COMMANDS: &[Command] = &[];
