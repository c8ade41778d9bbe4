//! The folder with what we keep about one workdir, and turns at the files in it.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use sha2::{Digest, Sha256};

use super::index::Embedder;
use crate::config::create_private_dir;
use crate::error::{Context, Result};
use crate::sandbox::Workdir;
use crate::server::Startup;
use crate::sys::cancel::Cancel;
use crate::sys::fs;
use crate::text::hex;

/// Where the data of one workdir lies, in the state directory.
pub struct Folder {
    path: PathBuf,
    /// Instances may hide different files, so each has an index. They share the store.
    instance: String,
    pub embedder: Arc<Embedder>,
}

impl Folder {
    pub fn new(startup: &Startup, workdir: &Workdir) -> Self {
        let name = hex(&Sha256::digest(workdir.resolved.as_os_str().as_bytes())[..12]);
        let path = startup.dirs.state.join("context").join(name);
        Self { path, instance: startup.instance.clone(), embedder: Arc::default() }
    }

    /// A file that all instances share.
    pub fn shared(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// A file of this instance.
    pub fn own(&self, name: &str, extension: &str) -> PathBuf {
        self.path.join(format!("{name}-{}.{extension}", self.instance))
    }
}

/// Keeps other threads and servers from the same work, until it is dropped.
pub struct Turn(File);

impl Turn {
    /// Waits for the lock `file`. There is no turn if the time runs out first.
    pub fn take(file: &Path, deadline: Instant, cancel: &Cancel) -> Result<Option<Self>> {
        file.parent().map_or(Ok(()), create_private_dir)?;
        let opened = File::options().create(true).append(true).open(file);
        let opened = opened.context(|| format!("cannot open {}", file.display()))?;
        Ok(fs::lock_by(&opened, deadline, &|| cancel.is_cancelled()).then(|| Self(opened)))
    }
}

impl Drop for Turn {
    /// Closing would not do: a child that is being started may hold a copy of the descriptor.
    fn drop(&mut self) {
        fs::unlock(&self.0);
    }
}
