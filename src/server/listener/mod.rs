//! Serves over HTTP.

use std::process::ExitCode;
use std::sync::Arc;

use super::{Server, Startup};
use crate::config::options::Opt;
use crate::error::Result;

/// The options of a server that listens.
pub const OPTIONS: &[Opt] = &[];

/// Does what needs no server, such as printing its URL.
pub(super) fn instead_of_serving(_startup: &Startup) -> Result<Option<ExitCode>> {
    Ok(None)
}

pub(super) fn serve(_server: Arc<Server>, _startup: &Startup) -> Result<()> {
    bail!("give --stdio")
}
