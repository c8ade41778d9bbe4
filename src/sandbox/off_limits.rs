//! What mcp-fs hides, for a program that reaches files without a sandbox and has no workdirs.
//!
//! Invariant: our own configuration and state are hidden whatever the settings say.

use super::hidden::Hidden;
use super::place::Resolver;
use super::survey::links_in;
use super::{Guard, GuardSpec};
use crate::config::{Dirs, Settings};
use crate::error::Result;
use std::path::PathBuf;

/// The credential stores, the `hide.*` patterns and our own directories.
pub struct OffLimits {
    hidden: Hidden,
    /// The patterns that mcp-fs applies within its workdirs. Here they hold below any directory.
    relative_globs: Vec<String>,
    own: Vec<Dirs>,
}

impl OffLimits {
    /// Reads the settings, without touching the disk.
    pub fn new(dirs: &Dirs, settings: &Settings) -> Result<Self> {
        let patterns = settings.family("hide").map(|(_, setting)| setting.value.trim_end_matches('/'));
        let relative = patterns.filter(|it| !it.is_empty() && !it.starts_with('/') && !it.starts_with("~/"));
        let relative_globs = relative.map(|pattern| format!("/**/{}", pattern.trim_start_matches("./"))).collect();
        // A server that a client starts without the XDG variables uses the usual directories.
        let mut own = vec![dirs.clone(), Dirs::below(&dirs.home)];
        own.dedup();
        Ok(Self { hidden: Hidden::new(settings, &dirs.home, &[])?, relative_globs, own })
    }

    /// A guard that hides all this, wherever links lead now, and the resolved paths in `more`.
    pub fn guard<'a>(&self, more: impl Iterator<Item = &'a PathBuf>) -> Result<Guard> {
        let resolver = &mut Resolver::default();
        let (credentials, named) = self.hidden.places(resolver);
        let own_paths =
            |dirs: &Dirs| [links_in(&dirs.config, 2), vec![dirs.config.clone(), dirs.state.clone()]].concat();
        let own = self.own.iter().flat_map(own_paths).map(|path| resolver.resolve(&path));
        let places = credentials.into_iter().chain(named).chain(own);
        let hidden = places.map(|place| place.path.into()).chain(more.map(Into::into)).collect();
        let hidden_globs = [self.hidden.globs(), self.relative_globs.clone()].concat();
        Guard::new(GuardSpec { hidden, hidden_globs, ..GuardSpec::default() })
    }
}
