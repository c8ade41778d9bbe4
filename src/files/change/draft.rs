//! A new file on its way to its name.
//!
//! Invariant: a spare name is in the log before it is on the disk, and goes with a draft that has not landed.

use crate::files::journal::Step;
use crate::files::log::Recorder;
use crate::files::place::Place;
use crate::sys::fs;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, linkat, unlinkat};
use std::fs::File;
use std::sync::OnceLock;

/// A new file beside its destination. While it has no name, even a killed worker leaves nothing behind.
pub struct Draft<'a> {
    pub file: File,
    name: Name<'a>,
}

/// It is removed when dropped.
struct Name<'a>(Option<Place<'a>>);

impl<'a> Draft<'a> {
    pub fn new(destination: &Place<'a>, mode: Mode, recorder: &mut Recorder) -> nix::Result<Self> {
        let (parent, _) = destination.entry()?;
        let flags = OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        // Before Linux 6.10 only a privileged process could name it afterwards, and others got ENOENT.
        static CAN_BE_NAMED: OnceLock<bool> = OnceLock::new();
        if let Ok(file) = openat(parent, ".", flags | OFlag::O_TMPFILE, mode) {
            let probe = || linkat(&file, "", parent, ".", AtFlags::AT_EMPTY_PATH) == Err(Errno::EEXIST);
            if *CAN_BE_NAMED.get_or_init(probe) {
                return Ok(Self { file: file.into(), name: Name(None) });
            }
        }
        let spare = announce(destination, recorder)?;
        let file = openat(parent, spare.entry()?.1, flags | OFlag::O_CREAT | OFlag::O_EXCL, mode)?;
        Ok(Self { file: file.into(), name: Name(Some(spare)) })
    }

    /// Gives it a name that must be free.
    pub fn land_as_new(mut self, place: &Place) -> nix::Result<()> {
        match &self.name.0 {
            Some(name) => fs::rename_to_new(name.entry()?, place.entry()?)?,
            None => self.link_as(place)?,
        }
        self.has_landed();
        Ok(())
    }

    /// Notes that its spare name is gone.
    pub fn has_landed(&mut self) {
        self.name.0 = None;
    }

    fn link_as(&self, place: &Place) -> nix::Result<()> {
        let (parent, name) = place.entry()?;
        linkat(&self.file, "", parent, name, AtFlags::AT_EMPTY_PATH)
    }

    /// Its spare name, which it gets now if it has none.
    pub fn named(&mut self, destination: &Place<'a>, recorder: &mut Recorder) -> nix::Result<&Place<'a>> {
        let name = match self.name.0.take() {
            Some(name) => name,
            None => {
                let spare = announce(destination, recorder)?;
                self.link_as(&spare).map(|()| spare)?
            }
        };
        let name = self.name.0.insert(name);
        recorder.flush().map(|()| &*name)
    }
}

/// A spare name that is in the log.
fn announce<'a>(destination: &Place<'a>, recorder: &mut Recorder) -> nix::Result<Place<'a>> {
    let spare = destination.spare_sibling();
    recorder.note(&Step::Draft(spare.location()));
    recorder.flush().map(|()| spare)
}

impl Drop for Name<'_> {
    fn drop(&mut self) {
        if let Some(Ok((parent, name))) = self.0.as_ref().map(Place::entry) {
            let _ = unlinkat(parent, name, UnlinkatFlags::NoRemoveDir);
        }
    }
}
