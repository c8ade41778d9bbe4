//! Who made a change, and who may find it.
//!
//! Invariant: a caller finds only the changes that the same user made through the same instance, in its workdirs.

use crate::files::Location;
use crate::files::log::Intent;
use crate::sandbox::Workdir;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// The server that made a change, as far as the owner needs it to make the same sandbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    pub program: String,
    pub instance: String,
    /// Each as typed and resolved.
    pub workdirs: Vec<(Location, Location)>,
    /// Nothing if it ran without a sandbox.
    pub bwrap: Option<String>,
}

/// Who looks for changes.
#[derive(Clone, Copy)]
pub enum Viewer<'a> {
    Owner,
    /// A user of a server. Without a workdir, each of the server's counts.
    Caller {
        server: &'a Origin,
        user: Option<&'a str>,
        workdir: Option<&'a Path>,
    },
}

impl Origin {
    /// Its workdir at this resolved path.
    pub fn workdir(&self, path: &Location) -> Option<Workdir> {
        let (typed, resolved) = self.workdirs.iter().find(|(_, resolved)| resolved == path)?;
        Some(Workdir { typed: typed.0.clone(), resolved: resolved.0.clone() })
    }
}

impl Viewer<'_> {
    /// Whether any change from `origin` can be theirs. If not, none has to be read.
    pub fn knows(self, origin: &Origin) -> bool {
        let Self::Caller { server, .. } = self else { return true };
        (&server.program, &server.instance) == (&origin.program, &origin.instance)
            && origin.workdirs.iter().any(|(_, resolved)| self.looks_in(resolved))
    }

    /// Whether this change is theirs.
    pub fn sees(self, origin: &Origin, intent: &Intent) -> bool {
        let Self::Caller { user, .. } = self else { return true };
        self.knows(origin) && intent.user.as_deref() == user && self.looks_in(&intent.workdir)
    }

    fn looks_in(self, resolved: &Location) -> bool {
        match self {
            Self::Owner => true,
            Self::Caller { workdir: Some(workdir), .. } => workdir == resolved.0,
            Self::Caller { server, .. } => server.workdir(resolved).is_some(),
        }
    }
}
