//! The tools `stat`, `file-read` and `read-lines`.

use super::{Errand, Fs, Use, at_most};
use crate::error::Result;
use crate::files::{self, LineRange, Operation};
use crate::programs::fs::encoding::{self, Encoding};
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, tool};
use crate::text::budget::MAX_BYTES_LIMIT;

const MOST_PATHS: usize = 1000;
const MOST_RANGES: usize = 100;

tool! {
    /// Type, size, mode and mtime of each path. Links are not followed.
    "stat" (Hints::READS) => pub struct Stat {
        paths: Vec<String>,
    }
}

impl Run<Fs> for Stat {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let errand = Errand::new(fs, call)?;
        let locate = |path: String| errand.locate(&path).map(|location| (path, location));
        let paths = at_most(MOST_PATHS, "paths", self.paths)?.into_iter().map(locate).collect::<Result<Vec<_>>>()?;
        let uses: Vec<_> = paths.iter().map(|(_, location)| (&**location, Use::Read)).collect();
        errand.perform(errand.request("inspect", &uses), &Operation::Stat(files::Stat { paths }))
    }
}

tool! {
    /// Read a file as text, Base64 data or a picture. If cut, go on at next_offset.
    "file-read" (Hints::READS) => pub struct FileRead {
        path: String,
        /// In bytes.
        offset: Option<Between<0>>,
        max_bytes: Option<Between<1, MAX_BYTES_LIMIT>>,
        encoding: Option<Encoding>,
    }
}

impl Run<Fs> for FileRead {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let errand = Errand::new(fs, call)?;
        let path = errand.locate(&self.path)?;
        let permit = fs.authorize(call, errand.workdir, errand.request("read", &[(&path, Use::Read)]))?;
        let read = files::Read {
            path,
            offset: self.offset.map_or(0, |at| at.0),
            encoding: encoding::for_worker(self.encoding),
        };
        errand.run(&permit, &Operation::Read(read), self.max_bytes.map(|bytes| bytes.0))
    }
}

tool! {
    /// Read a text file, whole or by lines. Best for code.
    "read-lines" (Hints::READS) => pub struct ReadLines {
        path: String,
        /// "N", "N,M" or "N,$", from 1.
        ranges: Option<Vec<String>>,
        /// Put N: before each line.
        linenums: bool = false,
        encoding: Option<Encoding>,
    }
}

impl Run<Fs> for ReadLines {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let errand = Errand::new(fs, call)?;
        let path = errand.locate(&self.path)?;
        let given = at_most(MOST_RANGES, "ranges", self.ranges.unwrap_or_default())?;
        let given = given.iter().filter(|range| !range.is_empty());
        let mut ranges = given.map(|range| LineRange::parse(range)).collect::<Result<Vec<_>>>()?;
        if ranges.is_empty() {
            ranges.push(LineRange::WHOLE);
        }
        let request = errand.request("read", &[(&path, Use::Read)]);
        let read =
            files::ReadLines { path, ranges, numbered: self.linenums, encoding: encoding::for_worker(self.encoding) };
        errand.perform(request, &Operation::ReadLines(read))
    }
}
