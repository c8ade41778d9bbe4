//! The tools that run commands.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crate::error::Result;
use crate::policy::Grants;
use crate::sandbox::{Sandbox, Workdir};

pub fn add(_tools: &mut crate::server::Tools<super::Fs>) {}

pub fn exec_cmd(_: &Sandbox, _: &Grants, _: &Workdir, _: Vec<OsString>) -> Result<ExitCode> {
    bail!("commands cannot be run yet")
}

pub fn backends_in(_: &Path) -> Vec<&'static str> {
    Vec::new()
}
