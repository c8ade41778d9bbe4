//! The grant `network:HOST[:PORT]`, against servers that each test starts on loopback.

mod names;
mod proxying;
mod rules;
pub mod site;

use crate::sandbox::{READ, Ran, Shell, fs_in_environment, homes, init_repository};
use crate::support::*;
use site::Site;
