//! The tools `changes` and `change-op`.

use super::Fs;
use crate::error::Result;
use crate::server::{Startup, Tools};

/// The changes of this server.
pub struct Changes;

impl Changes {
    pub fn new(_: &Startup) -> Result<Self> {
        Ok(Self)
    }
}

/// Adds the tools.
pub fn add(_: &mut Tools<Fs>) {}
