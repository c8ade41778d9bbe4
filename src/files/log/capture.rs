//! Looks at paths before they change, and keeps in the record what an undo needs of them.

use super::node::modified;
use super::{Blob, Content, Entry, Node, Recorder, checksum};
use crate::files::place::Place;
use crate::sys::fs;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use std::fs::File;
use std::os::fd::AsFd;

impl Recorder {
    /// What is at `place`. Of a file it keeps all but the first `shared` bytes.
    pub fn capture(&mut self, place: &Place, shared: u64) -> nix::Result<Node> {
        let node = Node::at(place)?;
        let (true, Node::File(mode, Content { size, .. })) = (self.keeps(), &node) else { return Ok(node) };
        let shared = shared.min(*size);
        let file = match place.open(OFlag::O_RDONLY) {
            Err(Errno::EACCES) => {
                self.give_up((shared < *size).then(|| format!("{} cannot be read", place.scope.show(&place.real))));
                return Ok(node);
            }
            other => File::from(other?),
        };
        let blob = self.keep_from(place.scope, &file, Blob { at: shared, length: size - shared })?;
        Ok(Node::File(*mode, Content { size: *size, shared, checksum: checksum(&file, shared), modified: None, blob }))
    }

    /// What is at `place`, if none of its bytes is going to change.
    pub fn capture_untouched(&mut self, place: &Place) -> nix::Result<Node> {
        let mut node = self.capture(place, u64::MAX)?;
        if let Node::File(_, content) = &mut node {
            content.modified = place.status.ok().as_ref().map(modified);
        }
        Ok(node)
    }

    /// The entry for `place`, which is still `before`. If that goes, its extended attributes are kept.
    pub fn entry(&mut self, place: &Place, before: Node, after: Node) -> nix::Result<Entry> {
        let has_any = self.keeps() && matches!(before, Node::File(..) | Node::Directory(_));
        let opened = (has_any && Entry::removes(&before, &after)).then(|| place.open(OFlag::O_RDONLY).ok()).flatten();
        let found = opened.and_then(|file| fs::attributes(file.as_fd()).ok()).filter(|found| !found.is_empty());
        let attributes = found.map(|found| self.keep(&serde_json::to_vec(&found).expect("plain data"))).transpose()?;
        Ok(Entry { attributes, ..Entry::new(&place.real, before, after) })
    }

    /// Records all that is at and below `place`, as removed or as new.
    pub fn record_tree(&mut self, place: &Place, is_new: bool) -> nix::Result<()> {
        let node = self.capture(place, 0)?;
        if node.is_directory() && self.keeps() {
            let directory = place.open(OFlag::O_DIRECTORY)?.into();
            for (name, _) in fs::entries(&directory)? {
                self.record_tree(&place.child(&directory, &name), is_new)?;
            }
        }
        let (before, after) = if is_new { (Node::Absent, node) } else { (node, Node::Absent) };
        self.entry(place, before, after).map(|entry| self.record(entry))
    }

    /// Records that `place` gets a mode, or just how it is, so that an undo can tell whether it has changed.
    pub fn record_status(&mut self, place: &Place, mode: Option<u32>) -> nix::Result<()> {
        let now = match self.recorded(&place.real) {
            Some(known) => known.after.clone(),
            None => self.capture_untouched(place)?,
        };
        let after = mode.map_or(now.clone(), |mode| now.clone().with_mode(mode));
        self.record(Entry::new(&place.real, now, after));
        Ok(())
    }
}
