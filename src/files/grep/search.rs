//! Searches one file and turns what it finds into rows.
//!
//! Invariant: memory is bounded by the longest line, which has a limit, and not by the file.

use super::Grep;
use super::matcher::LineMatcher;
use crate::files::scope::{Pulse, Scope};
use crate::files::walk::{Entry, Page, Position, Restart, Role, Row};
use crate::text::diff::lines;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// Stands between groups of lines that do not touch.
pub const SEPARATOR: &str = "--\n";
/// Most files fit, and are searched in one piece.
const FIRST_READ_BYTES: usize = 64 << 10;
const LONGEST_LINE: usize = 64 << 20;
const SHOWN_LINE_BYTES: usize = 500;

/// What one thread reuses from file to file. Its own copy of the matcher shares no lock with the others.
pub struct Tools {
    matcher: LineMatcher,
    searcher: Searcher,
    buffer: Vec<u8>,
}

impl Tools {
    pub fn new(grep: &Grep, matcher: &LineMatcher) -> Self {
        let context = if grep.files_only { 0 } else { grep.context };
        let mut builder = SearcherBuilder::new();
        builder.before_context(context).after_context(context).heap_limit(Some(LONGEST_LINE));
        Self { matcher: matcher.clone(), searcher: builder.build(), buffer: Vec::with_capacity(FIRST_READ_BYTES) }
    }
}

pub struct Search<'a> {
    pub grep: &'a Grep,
    pub scope: &'a Scope<'a>,
    pub entry: &'a Entry<'a>,
    pub page: &'a Page,
    /// The caller named this very file, so it is searched even if binary.
    pub was_named: bool,
}

impl Search<'_> {
    pub fn run(&self, tools: &mut Tools, mut file: File) -> io::Result<()> {
        let start = Some(self.page.start()).filter(|start| start.path == self.entry.below_root);
        let (first_line, origin) = start.map(|start| (start.line, start.restart)).unwrap_or_default();
        if origin.offset > 0 {
            file.seek(SeekFrom::Start(origin.offset))?;
        }
        let Tools { matcher, searcher, buffer } = tools;
        buffer.clear();
        (&file).take(FIRST_READ_BYTES as u64).read_to_end(buffer)?;
        // The searcher drops a byte order mark and converts UTF-16, so its offsets are then not the file's.
        let mark_bytes = match &buffer[..] {
            start if lines::is_utf16(start) => None,
            start if start.starts_with(lines::BOM) => Some(lines::BOM.len() as u64),
            _ => Some(0),
        };
        let is_binary = mark_bytes.is_some() && memchr::memchr(0, buffer).is_some();
        if is_binary && !self.was_named && origin.offset == 0 {
            return Ok(());
        }
        let is_whole = buffer.len() < FIRST_READ_BYTES;
        searcher.set_binary_detection(if is_whole { BinaryDetection::none() } else { BinaryDetection::convert(0) });
        let apart = self.grep.context > 0 && first_line == 0;
        let rows = Rows {
            search: self,
            matcher,
            shown: None,
            first_line,
            origin,
            mark_bytes,
            restart: origin,
            is_binary,
            apart,
        };
        let reader = buffer.chain(Watched { file, pulse: Pulse::new(self.scope) });
        let searched = match is_whole {
            true => searcher.search_slice(&*matcher, buffer, rows),
            false => searcher.search_reader(&*matcher, reader, rows),
        };
        // The searcher has no type for this error.
        searched.map_err(|error| match error.to_string().contains("allocation limit") {
            true => io::Error::other("a line with its context is over 64 MiB; run grep -o with exec"),
            false => error,
        })
    }
}

/// A file whose reading ends with the call.
struct Watched<'a> {
    file: File,
    pulse: Pulse<'a>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.pulse.carry_on().map_err(io::Error::other)?;
        self.file.read(buffer)
    }
}

struct Rows<'a> {
    search: &'a Search<'a>,
    matcher: &'a LineMatcher,
    shown: Option<String>,
    /// Earlier lines were on the page before.
    first_line: u64,
    /// Where in the file this search began.
    origin: Restart,
    mark_bytes: Option<u64>,
    /// The last match: searching again from there gives all later rows, context included.
    restart: Restart,
    is_binary: bool,
    /// The next row does not touch the one before.
    apart: bool,
}

impl Rows<'_> {
    fn add(&mut self, line: u64, bytes: &[u8], role: Role) -> bool {
        let separator = if std::mem::take(&mut self.apart) { SEPARATOR } else { "" };
        if line < self.first_line {
            return true;
        }
        let body = lines::body(bytes);
        let focus =
            if role == Role::Item && body.len() > SHOWN_LINE_BYTES { self.matcher.start_in(body) } else { None };
        let file = self.shown.get_or_insert_with(|| self.search.entry.shown());
        let sign = if role == Role::Item { ':' } else { '-' };
        let text = format!("{separator}{file}{sign}{line}{sign}{}\n", excerpt(body, focus.unwrap_or(0)));
        let position = Position { path: self.search.entry.below_root.into(), line, restart: self.restart };
        self.search.page.add(position, Row { text, role })
    }
}

impl Sink for Rows<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let Search { grep, entry, page, .. } = self.search;
        if grep.files_only {
            page.add(Position::of(entry.below_root), Row { text: entry.shown() + "\n", role: Role::Item });
            return Ok(false);
        }
        if self.is_binary {
            page.problem(entry, "binary file matches; file-read returns its bytes");
            return Ok(false);
        }
        let line = self.origin.lines_before + found.line_number().unwrap_or(1);
        let goes_on = self.add(line, found.bytes(), Role::Item);
        if let Some(mark_bytes) = self.mark_bytes {
            let offset = self.origin.offset + mark_bytes + found.absolute_byte_offset();
            self.restart = Restart { offset, lines_before: line - 1 };
        }
        Ok(goes_on)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        let role = if *context.kind() == SinkContextKind::Before { Role::Before } else { Role::After };
        let line = self.origin.lines_before + context.line_number().unwrap_or(1);
        Ok(self.is_binary || self.add(line, context.bytes(), role))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.apart = true;
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(true)
    }
}

/// `line`, or the part of a long one around `focus`.
fn excerpt(line: &[u8], focus: usize) -> std::borrow::Cow<'_, str> {
    if line.len() <= SHOWN_LINE_BYTES {
        return lines::show(line);
    }
    let continues_character = |at: &usize| line.get(*at).is_some_and(|byte| byte & 0xC0 == 0x80);
    let boundary = |at: usize| at + (at..at + 3).take_while(continues_character).count();
    let from = boundary(focus.saturating_sub(SHOWN_LINE_BYTES / 4).min(line.len() - SHOWN_LINE_BYTES));
    let to = boundary(line.len().min(from + SHOWN_LINE_BYTES));
    let gap = |bytes: usize| if bytes > 0 { format!("[{bytes} more bytes]") } else { String::new() };
    format!("{}{}{}", gap(from), lines::show(&line[from..to]), gap(line.len() - to)).into()
}
