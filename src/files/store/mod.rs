//! The change store.

use crate::config::Dirs;
use crate::error::Result;
use serde::Serialize;
use serde_json::{Map, Value};
use std::path::PathBuf;

/// A staged change in which a command runs.
pub struct Stage(String, PathBuf);

impl Stage {
    /// The change's ID.
    pub fn id(&self) -> &str {
        &self.0
    }

    /// The overlay's upper directory.
    pub fn upper(&self) -> PathBuf {
        self.1.join("upper")
    }

    /// The overlay's work directory.
    pub fn work(&self) -> PathBuf {
        self.1.join("work")
    }

    /// The fields for the command's result.
    pub fn finish(self) -> Map<String, Value> {
        Map::from_iter([("change".into(), self.0.into())])
    }

    /// Makes the directories.
    pub fn begin(state: &std::path::Path, id: Option<&str>) -> Result<Self> {
        let id =
            id.map_or_else(|| crate::text::hex(&crate::sys::random::bytes::<4>()), |id| id.replace(['/', '.'], ""));
        let stage = Self(id.clone(), state.join("changes/staged").join(id));
        crate::config::create_private_dir(&stage.upper())?;
        crate::config::create_private_dir(&stage.work()).map(|()| stage)
    }
}

/// Where a change stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Staged,
    Running,
    Done,
    Undone,
    NotKept,
    Interrupted,
}

impl State {
    /// The word for it.
    pub fn name(self) -> &'static str {
        ["staged", "running", "done", "undone", "not-kept", "interrupted"][self as usize]
    }
}

/// What can be done with a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Undo,
    Apply,
    Discard,
}

/// A change in a list.
#[derive(Debug, Serialize)]
pub struct Listed {
    pub id: String,
    pub time: u64,
    pub state: State,
    pub what: String,
    pub instance: String,
    pub user: Option<String>,
    pub workdir: String,
    pub files: Vec<String>,
    pub file_count: usize,
    pub note: Option<String>,
}

/// The owner's view of all changes.
pub struct Owner;

impl Owner {
    /// Opens nothing yet.
    pub fn new(_: &Dirs) -> Self {
        Self
    }

    /// The newest changes.
    pub fn list(&self, _limit: usize) -> Result<Vec<Listed>> {
        Ok(Vec::new())
    }

    /// The diff of a change.
    pub fn diff(&self, id: &str, _max_bytes: usize) -> Result<String> {
        bail!("there is no change {id}")
    }

    /// Undoes, applies or discards a change.
    pub fn operate(&self, id: &str, _: Verb) -> Result<String> {
        bail!("there is no change {id}")
    }
}
