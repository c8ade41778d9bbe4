//! Makes changes to names in a way that can be taken back.
//!
//! Invariant: unless it is committed, a journal undoes what it did, last first. Removals and truncations,
//! which nothing can undo, are carried out by the commit.

use super::tree;
use crate::error::{Error, Result};
use crate::files::place::Place;
use crate::sys::fs;
use nix::errno::Errno;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::symlinkat;
use std::fs::File;
use std::path::Path;

#[derive(Default)]
pub struct Journal<'a> {
    undo: Vec<Undo<'a>>,
    truncation: Option<(Place<'a>, File, u64)>,
    /// Each with whether its content goes too.
    removals: Vec<(Place<'a>, bool)>,
}

enum Undo<'a> {
    Remove { place: Place<'a>, with_content: bool },
    Rename { from: Place<'a>, to: Box<Place<'a>> },
    Mode(Place<'a>, u32),
}

impl<'a> Journal<'a> {
    /// Creates what is missing above `place`, and returns it located anew.
    pub fn make_parents(&mut self, place: Place<'a>, verb: &str) -> Result<Place<'a>> {
        let Some(parent) = place.real.parent().filter(|_| place.entry().err() == Some(Errno::ENOENT)) else {
            return Ok(place);
        };
        match self.make_directories(&place, parent, None) {
            Ok(()) | Err(Errno::EEXIST) => Ok(Place::at(place.scope, place.asked, place.real.clone())),
            Err(errno) => Err(place.failure(verb, errno)),
        }
    }

    /// Creates the link-free `path`, on behalf of `owner`, and its missing parents. Without a mode the umask decides.
    pub fn make_directories(&mut self, owner: &Place<'a>, path: &Path, mode: Option<u32>) -> nix::Result<()> {
        let at = |path: &Path| Place::at(owner.scope, owner.asked, path.into());
        let missing_parents = path.ancestors().skip(1).take_while(|path| at(path).status.err() == Some(Errno::ENOENT));
        let wanted: Vec<_> = [path].into_iter().chain(missing_parents).collect();
        let mut made = Vec::new();
        for directory in wanted.into_iter().rev() {
            let place = at(directory);
            let (parent, name) = place.entry()?;
            match mkdirat(parent, name, Mode::from_bits_truncate(if mode.is_some() { 0o700 } else { 0o777 })) {
                // Another call needed the same parent.
                Err(Errno::EEXIST) if directory != path => continue,
                other => other?,
            }
            made.push(place.clone());
            self.undo.push(Undo::Remove { place, with_content: false });
        }
        // Innermost first, since the mode may close a directory.
        let Some(mode) = mode else { return Ok(()) };
        made.into_iter().rev().try_for_each(|place| self.change_mode(place, mode))
    }

    pub fn make_link(&mut self, place: Place<'a>, target: &Path) -> nix::Result<()> {
        place.entry().and_then(|(parent, name)| symlinkat(target, parent, name))?;
        self.undo.push(Undo::Remove { place, with_content: false });
        Ok(())
    }

    /// Takes charge of a tree that the caller makes.
    pub fn own(&mut self, place: Place<'a>) {
        self.undo.push(Undo::Remove { place, with_content: true });
    }

    pub fn change_mode(&mut self, place: Place<'a>, mode: u32) -> nix::Result<()> {
        let before = place.current_status()?.st_mode;
        fs::change_mode(place.entry()?, mode)?;
        self.undo.push(Undo::Mode(place, before));
        Ok(())
    }

    pub fn rename(&mut self, from: Place<'a>, to: Place<'a>) -> nix::Result<()> {
        fs::rename_to_new(from.entry()?, to.entry()?)?;
        self.undo.push(Undo::Rename { from: to, to: from.into() });
        Ok(())
    }

    /// Moves a name aside, to be removed by the commit.
    pub fn remove(&mut self, place: Place<'a>, with_content: bool) -> nix::Result<()> {
        let aside = place.spare_sibling();
        match self.rename(place.clone(), aside.clone()) {
            Ok(()) => self.removals.push((aside, with_content)),
            // A full disk or an overlay refuses the move, but not the removal.
            Err(Errno::ENOSPC | Errno::EDQUOT | Errno::EXDEV) => self.removals.push((place, with_content)),
            Err(errno) => return Err(errno),
        }
        Ok(())
    }

    pub fn truncate(&mut self, place: Place<'a>, file: File, length: u64) {
        self.truncation = Some((place, file, length));
    }

    /// The length that the commit will give the file.
    pub fn pending_length(&self) -> Option<u64> {
        self.truncation.as_ref().map(|(_, _, length)| *length)
    }

    pub fn commit(mut self) -> Result<()> {
        if let Some((place, file, length)) = self.truncation.take() {
            if let Err(error) = file.set_len(length) {
                return Err(self.abandon(place.failure("truncate", error)));
            }
        }
        let undo = std::mem::take(&mut self.undo);
        for (index, (place, with_content)) in std::mem::take(&mut self.removals).into_iter().enumerate() {
            let Err(errno) = place.entry().and_then(|entry| tree::remove(entry, with_content)) else { continue };
            let error = place.failure("remove", errno);
            if with_content || index > 0 {
                bail!("{error}. The other steps are done; what is left of it is in {}", place.scope.show(&place.real));
            }
            self.undo = undo;
            return Err(self.abandon(error));
        }
        Ok(())
    }

    /// Undoes everything, and adds the outcome to the `cause`.
    pub fn abandon(mut self, cause: Error) -> Error {
        let had_steps = !self.undo.is_empty();
        match self.roll_back() {
            Some(failure) => error!("{cause}. Undoing the earlier steps failed too, so check the paths: {failure}"),
            None if had_steps => error!("{cause}. The earlier steps were undone."),
            None => cause,
        }
    }

    /// Goes on after a failure, and returns the first.
    fn roll_back(&mut self) -> Option<Error> {
        let failures = self.undo.drain(..).rev().filter_map(|undo| {
            let (place, outcome) = match &undo {
                Undo::Remove { place, with_content } => {
                    let outcome = place.entry().and_then(|entry| tree::remove(entry, *with_content));
                    (place, outcome.or_else(|errno| if errno == Errno::ENOENT { Ok(()) } else { Err(errno) }))
                }
                Undo::Rename { from, to } => (from, from.entry().and_then(|from| fs::rename_to_new(from, to.entry()?))),
                Undo::Mode(place, mode) => (place, place.entry().and_then(|entry| fs::change_mode(entry, *mode))),
            };
            outcome.err().map(|errno| error!("{}: {}", place.scope.show(&place.real), errno.desc()))
        });
        failures.reduce(|first, _| first)
    }
}

impl Drop for Journal<'_> {
    fn drop(&mut self) {
        self.roll_back();
    }
}
