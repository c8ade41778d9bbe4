//! Stands in for `tls.rs` in a build without the feature `tls`: whatever needs TLS says so.

use super::stream::Socket;
use crate::error::Result;
use std::io;
use std::path::Path;
use std::time::Duration;
use ureq::config::ConfigBuilder;
use ureq::typestate::AgentScope;

const MISSING: &str = "this build has no TLS; build it with the Cargo feature `tls`";

/// A certificate, of which this build can have none.
#[derive(Clone)]
pub enum Identity {}

impl Identity {
    /// Always fails.
    pub fn load(_certificate_file: &Path, _key_file: &Path) -> Result<Self> {
        bail!("{MISSING}")
    }
}

/// Always fails.
pub fn check_certificate(_file: &Path, _host: Option<&str>, _ahead: Duration) -> Result<()> {
    bail!("{MISSING}")
}

/// Always fails.
pub fn count_authorities() -> Result<usize> {
    bail!("{MISSING}")
}

pub(super) fn with_trust(_: ConfigBuilder<AgentScope>) -> Result<ConfigBuilder<AgentScope>> {
    bail!("{MISSING}")
}

pub(super) enum Session {}

impl Session {
    pub(super) fn accept(identity: &Identity, _: &Socket, _: Duration) -> io::Result<Self> {
        match *identity {}
    }

    pub(super) fn connect(_host: &str, _: &Socket, _: Duration) -> io::Result<Self> {
        Err(io::Error::other(MISSING))
    }

    pub(super) fn read(&self, _: &Socket, _: &mut [u8], _: Option<Duration>) -> io::Result<usize> {
        match *self {}
    }

    pub(super) fn write(&self, _: &Socket, _: &[u8]) -> io::Result<()> {
        match *self {}
    }

    pub(super) fn close(&self, _: &Socket) -> io::Result<()> {
        match *self {}
    }
}
