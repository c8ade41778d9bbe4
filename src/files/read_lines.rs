//! Reads ranges of lines.
//!
//! Invariant: the file is scanned once, and only as far as the last range starts. Memory is bounded by the budget,
//! except for UTF-16, which is converted as a whole.

use super::change::LARGEST_LOADED;
use super::place::{Link, Place};
use super::read::read_at;
use super::scope::{Access, Scope};
use super::{Encoding, Location};
use crate::error::Result;
use crate::protocol::Output;
use crate::text::budget::Budget;
use crate::text::diff::lines;
use crate::text::{escape, utf16};
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::fs::File;
use std::io::Write;

const VERB: &str = "read";
const SCAN_BYTES: usize = 128 << 10;
/// Room for the note that says how to go on.
const NOTE_BYTES: usize = 300;
/// Room for one header, without its range, and for the wrapping of two text items.
const HEADER_BYTES: usize = 80;

/// Lines `first` to `last`, counting from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineRange {
    first: u64,
    /// `None` is the end of the file.
    last: Option<u64>,
}

impl LineRange {
    /// Every line.
    pub const WHOLE: Self = Self { first: 1, last: None };

    /// Reads `N`, `N,M` or `N,$`. A dash or colon serves as the comma.
    pub fn parse(text: &str) -> Result<Self> {
        let (first, last) = text.split_once([',', '-', ':']).unwrap_or((text, text));
        let last = if matches!(last.trim(), "" | "$") { Ok(None) } else { last.trim().parse().map(Some) };
        match (first.trim().parse(), last) {
            (Ok(first @ 1..), Ok(last)) if last.is_none_or(|last| last >= first) => Ok(Self { first, last }),
            _ => bail!(
                "ranges: \"{}\" is no range; write \"N\", \"N,M\" or \"N,$\", counting from 1, with M not below N",
                escape::shortened(text, 40)
            ),
        }
    }
}

impl Display for LineRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            Some(last) if last == self.first => write!(f, "{last}"),
            Some(last) => write!(f, "{},{last}", self.first),
            None => write!(f, "{},$", self.first),
        }
    }
}

/// The `read-lines` operation.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadLines {
    pub path: Location,
    pub ranges: Vec<LineRange>,
    pub numbered: bool,
    pub encoding: Encoding,
}

/// Where the budget ran out.
enum Cut {
    BeforeLine(u64),
    /// A single line is too long. It goes on at this offset in the file.
    WithinLine(u64),
}

struct Source<'a> {
    place: Place<'a>,
    file: File,
    size: u64,
    /// The text of a file in UTF-16. Offsets then count in this.
    converted: Option<String>,
}

impl ReadLines {
    pub(super) fn run(&self, scope: &Scope) -> Result<Output> {
        let place = Place::locate(scope, &self.path, Link::Target, Access::Look)?;
        let (file, status) = place.open_file(VERB, OFlag::O_RDONLY)?;
        let mut source = Source { place, file, size: status.st_size as u64, converted: None };
        if self.encoding == Encoding::Utf8 && lines::is_utf16(&source.read(0, 2)?) {
            let whole = (source.size <= LARGEST_LOADED as u64).then(|| source.read(0, LARGEST_LOADED)).transpose()?;
            let reason = "it starts as UTF-16, but is damaged or above 64 MiB; use grep, or pass encoding \"base64\"";
            let text = whole.and_then(|whole| utf16::decode(&whole));
            source.converted = Some(text.ok_or_else(|| source.place.refusal(VERB, reason))?);
        }
        let starts = source.line_starts(self.ranges.iter().map(|range| range.first).collect())?;
        let mut budget = scope.budget.reserve(NOTE_BYTES);
        let mut items = Vec::new();
        for (index, range) in self.ranges.iter().enumerate() {
            budget = budget.reserve(HEADER_BYTES + range.to_string().len());
            let (text, cut) = match starts.get(&range.first) {
                _ if budget.encoded == 0 => (String::new(), Some(Cut::BeforeLine(range.first))),
                Some(&start) => self.take(&source, *range, start, index == 0, &mut budget)?,
                None => (String::new(), None),
            };
            items.extend([format!("[range={range}{}]", if cut.is_some() { " truncated=1" } else { "" }), text]);
            let next_step = match cut {
                None => continue,
                Some(Cut::BeforeLine(first)) => {
                    format!("continue with the range \"{}\"", LineRange { first, ..*range })
                }
                Some(Cut::WithinLine(offset)) => {
                    let in_file = |text: &String| utf16::length(&text.as_bytes()[..offset as usize]) as u64;
                    let offset = source.converted.as_ref().map_or(offset, in_file);
                    format!("line {} goes on at offset {offset}, which file-read takes", range.first)
                }
            };
            let later = match self.ranges.len() - index - 1 {
                0 => String::new(),
                count => format!("; the {count} later ranges were not read"),
            };
            items.push(format!("[The result is full: {next_step}{later}.]"));
            break;
        }
        Ok(Output::Text(items))
    }

    /// The whole lines of `range` that fit. With `must_progress`, part of a line is better than nothing.
    fn take(
        &self,
        source: &Source,
        range: LineRange,
        start: u64,
        must_progress: bool,
        budget: &mut Budget,
    ) -> Result<(String, Option<Cut>)> {
        let limit = budget.raw.min(budget.encoded) + 1;
        let bytes = source.read(start, limit)?;
        let refuse = |reason: Option<String>| {
            let reason = reason.unwrap_or_default();
            source.place.refusal(VERB, &format!("{reason}; pass encoding \"latin1\" or \"base64\""))
        };
        let mut wanted = Vec::with_capacity(bytes.len());
        let mut more = bytes.len() == limit;
        for (number, line) in (range.first..=range.last.unwrap_or(u64::MAX)).zip(lines::split(&bytes)) {
            if self.numbered {
                let _ = write!(wanted, "{number}:");
            }
            wanted.extend_from_slice(line);
            more &= range.last != Some(number) || !line.ends_with(b"\n");
        }
        let encode = |bytes, budget: &mut Budget| {
            self.encoding.take(bytes, more, budget).ok_or_else(|| refuse(lines::why_not_utf8(&wanted, range.first)))
        };
        let before = *budget;
        let (text, used) = encode(&wanted, budget)?;
        if used == wanted.len() && !more {
            return Ok((text.into_owned(), None));
        }
        let whole_lines = &wanted[..memchr::memrchr(b'\n', &wanted[..used]).map_or(0, |at| at + 1)];
        if whole_lines.is_empty() && must_progress {
            let prefix = if self.numbered { range.first.to_string().len() + 1 } else { 0 };
            return Ok((text.into_owned(), Some(Cut::WithinLine(start + used.saturating_sub(prefix) as u64))));
        }
        let (text, _) = encode(whole_lines, &mut { before })?;
        Ok((text.into_owned(), Some(Cut::BeforeLine(range.first + lines::count(whole_lines) as u64))))
    }
}

impl Source<'_> {
    fn read(&self, offset: u64, limit: usize) -> Result<Vec<u8>> {
        if let Some(text) = &self.converted {
            let rest = text.as_bytes().get(offset as usize..).unwrap_or_default();
            return Ok(rest[..rest.len().min(limit)].into());
        }
        read_at(&self.file, self.size, offset, limit).map_err(|error| self.place.failure(VERB, error))
    }

    /// The offset of each wanted line that the file reaches.
    fn line_starts(&self, mut wanted: BTreeSet<u64>) -> Result<BTreeMap<u64, u64>> {
        let mut starts: BTreeMap<_, _> = wanted.take(&1).map(|first| (first, 0)).into_iter().collect();
        let (mut offset, mut line) = (0, 1);
        while let Some(&next) = wanted.first() {
            let block = self.read(offset, SCAN_BYTES)?;
            let feeds = lines::count(&block) as u64;
            if next <= line + feeds {
                for (number, at) in (line + 1..).zip(memchr::memchr_iter(b'\n', &block)) {
                    if wanted.first() == Some(&number) {
                        wanted.pop_first();
                        starts.insert(number, offset + at as u64 + 1);
                    }
                }
            }
            if block.len() < SCAN_BYTES {
                break;
            }
            (offset, line) = (offset + block.len() as u64, line + feeds);
            self.place.scope.carry_on().map_err(|error| self.place.refusal(VERB, error.message()))?;
        }
        Ok(starts)
    }
}
