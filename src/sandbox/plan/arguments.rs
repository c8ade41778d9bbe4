//! Spells a plan as options that bubblewrap 0.5 and later know. Only a size needs 0.7, and an overlay 0.11.

use super::{Content, Kind, Level, Mount, Plan};
use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::path::Path;

impl Plan {
    /// The contents of the generated files.
    pub fn files(&self) -> impl Iterator<Item = &Content> {
        self.0.values().filter_map(|mount| if let Mount::File(content) = mount { Some(content) } else { None })
    }

    /// The private directories that can be written.
    pub fn scratch(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, mount)| matches!(mount, Mount::Scratch | Mount::Dev)).map(|(path, _)| path.as_path())
    }

    /// The options. `descriptors` hold the [`files`](Self::files), in their order.
    pub fn arguments(&self, descriptors: impl IntoIterator<Item = RawFd>, scratch_size: Option<u64>) -> Vec<OsString> {
        let (mut descriptors, mut arguments, mut to_freeze) = (descriptors.into_iter(), Vec::new(), Vec::new());
        let bind = |level: &Level| if *level == Level::Write { "--bind" } else { "--ro-bind" };
        for (path, mount) in &self.0 {
            let mut add = |words: &[&str], source: Option<&Path>| {
                let paths = source.into_iter().chain([path.as_path()]).map(Path::as_os_str);
                arguments.extend(words.iter().map(OsStr::new).chain(paths).map(OsStr::to_owned));
            };
            match mount {
                Mount::Host(level) => add(&[bind(level)], Some(path)),
                Mount::Moved { source, level } => add(&[bind(level)], Some(source)),
                Mount::Staged(overlay) => {
                    add(&["--overlay-src"], None);
                    arguments.push("--overlay".into());
                    arguments.extend([&overlay.upper, &overlay.work, path].map(Into::into));
                }
                Mount::Device => add(&["--dev-bind"], Some(path)),
                Mount::Empty if path.parent().is_none() => {}
                Mount::Empty => add(&["--tmpfs"], None),
                Mount::Scratch => match scratch_size {
                    Some(size) => add(&["--size", &size.to_string(), "--tmpfs"], None),
                    None => add(&["--tmpfs"], None),
                },
                Mount::Proc => add(&["--proc"], None),
                Mount::Dev => add(&["--dev"], None),
                // A device on a mount that allows none fails to open, where an empty file would pass for the content.
                Mount::Mask(Kind::File) => add(&["--ro-bind", "/dev/null"], None),
                Mount::Mask(_) if self.below(path).nth(1).is_some() => add(&["--perms", "0111", "--tmpfs"], None),
                Mount::Mask(_) => add(&["--perms", "0000", "--tmpfs"], None),
                Mount::Link(target) => add(&["--symlink"], Some(target)),
                Mount::Directory => add(&["--dir"], None),
                Mount::File(content) => {
                    let descriptor = descriptors.next().expect("one for each file").to_string();
                    match content {
                        Content::Bytes(_) => add(&["--file", &descriptor], None),
                        Content::OwnExecutable => add(&["--perms", "0555", "--file", &descriptor], None),
                    }
                }
            }
            if matches!(mount, Mount::Empty | Mount::Proc | Mount::Mask(Kind::Directory | Kind::Closed)) {
                to_freeze.push(path);
            }
        }
        arguments.extend(to_freeze.into_iter().flat_map(|path| ["--remount-ro".into(), path.into()]));
        arguments
    }
}
