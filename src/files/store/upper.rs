//! Reads the upper directory of a staged command's overlay.
//!
//! Invariant: it is read only under the change's lock, when no command runs in it. A command chose all that is
//! there, so no link is followed, and a mode that keeps us out is opened for a moment and put back.

use crate::error::{Context, Result};
use crate::files::log::{Blob, Content, Node};
use crate::files::restore::{MOST_PATHS, Staged};
use crate::files::{Location, location, tree};
use crate::sys::fs as sys;
use nix::fcntl::OFlag;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

/// Puts a mode back when it is dropped.
struct Opened(PathBuf, u32);

impl Opened {
    fn new(path: &Path, found: &Metadata) -> io::Result<Option<Self>> {
        let needed = if found.is_dir() { 0o500 } else { 0o400 };
        if found.mode() & needed == needed || found.is_symlink() {
            return Ok(None);
        }
        fs::set_permissions(path, Permissions::from_mode(found.mode() | needed))?;
        Ok(Some(Self(path.into(), found.mode())))
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        let _ = fs::set_permissions(&self.0, Permissions::from_mode(self.1));
    }
}

/// All at and below `upper`, parents first, under the paths that it has in `workdir`.
pub fn read(upper: &Path, workdir: &Path) -> Result<Vec<Staged>> {
    let mut staged = Vec::new();
    add(upper, workdir, 0, &mut staged).context(|| "cannot list what the command wrote")?;
    Ok(staged)
}

fn add(path: &Path, shown: &Path, depth: usize, staged: &mut Vec<Staged>) -> io::Result<()> {
    if staged.len() >= MOST_PATHS || depth >= tree::DEEPEST {
        return Err(io::Error::other(format!("the limits are {MOST_PATHS} paths and {} levels", tree::DEEPEST)));
    }
    let found = fs::symlink_metadata(path)?;
    let (kind, mode) = (found.file_type(), found.mode() & 0o7777);
    let node = match kind {
        _ if kind.is_file() => Node::File(mode, Content::of(Blob::whole(found.len()))),
        _ if kind.is_dir() => Node::Directory(mode),
        _ if kind.is_symlink() => Node::Link(Location(fs::read_link(path)?)),
        _ if kind.is_char_device() && found.rdev() == 0 => Node::Absent,
        _ => Node::Other,
    };
    let _opened = if kind.is_dir() { Opened::new(path, &found)? } else { None };
    let nanoseconds = |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
    staged.push(Staged {
        path: Location(shown.into()),
        node,
        is_opaque: depth > 0 && kind.is_dir() && sys::is_opaque(path),
        written: nanoseconds(found.mtime(), found.mtime_nsec()),
        touched: nanoseconds(found.ctime(), found.ctime_nsec()),
    });
    if kind.is_dir() {
        for (name, _) in sys::entries(File::open(path)?)? {
            add(&path.join(&name), &shown.join(&name), depth + 1, staged)?;
        }
    }
    Ok(())
}

/// Opens the regular file that stands for `path` of `workdir`.
pub fn open(upper: &Path, workdir: &Path, path: &Path) -> Result<File> {
    let inside = path.strip_prefix(workdir).ok();
    let inside = inside.filter(|inside| inside.components().all(|part| matches!(part, Component::Normal(_))));
    let opened = inside.ok_or(ErrorKind::NotFound.into()).and_then(|inside| open_below(upper, inside));
    opened.context(|| format!("cannot read the staged {}", location::show(path, workdir)))
}

fn open_below(path: &Path, rest: &Path) -> io::Result<File> {
    let (found, mut names) = (fs::symlink_metadata(path)?, rest.iter());
    let _opened = Opened::new(path, &found)?;
    match names.next() {
        Some(name) if found.is_dir() => open_below(&path.join(name), names.as_path()),
        None if found.is_file() => Ok(sys::open_in(nix::fcntl::AT_FDCWD, path.as_os_str(), OFlag::O_RDONLY)?.into()),
        _ => Err(ErrorKind::NotFound.into()),
    }
}
