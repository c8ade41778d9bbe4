//! Reads the text of a diff.
//!
//! Invariant: of a header's numbers only the first counts. A hunk is as long as its lines.

use super::{Hunk, Kind, Line, Patch};
use crate::error::{Context, Result};
use crate::text::diff::lines::{self, body, ending};
use crate::text::escape;

impl<'a> Patch<'a> {
    /// Parses `diff`. Whatever stands before the first hunk is skipped.
    pub fn parse(diff: &'a [u8]) -> Result<Self> {
        let all: Vec<_> = lines::split(diff.strip_prefix(lines::BOM).unwrap_or(diff)).collect();
        let headers: Vec<_> = (0..all.len()).filter(|&at| all[at].starts_with(b"@@")).collect();
        if headers.is_empty() {
            bail!("the diff has no hunks; start each with a line such as `@@ -12 @@`");
        }
        let ends = headers.iter().copied().skip(1).chain([all.len()]);
        let hunks = headers.iter().zip(ends).map(|(&start, end)| Hunk::parse(&all[start..end], start + 1));
        Ok(Self { hunks: hunks.collect::<Result<_>>()? })
    }
}

impl<'a> Hunk<'a> {
    /// `text` starts with the header, which is line `number` of the diff.
    fn parse(text: &[&'a [u8]], number: usize) -> Result<Self> {
        let place = |index: usize| {
            format!("line {} of the diff, `{}`", number + index, escape::shortened(&lines::show(body(text[index])), 60))
        };
        let mut hunk = Self { stated_line: stated_line(text[0]).context(|| place(0))?, lines: Vec::new() };
        let used = text.iter().rposition(|line| !body(line).is_empty()).unwrap_or(0);
        for (index, line) in text.iter().enumerate().take(used + 1).skip(1) {
            hunk.push(line, text[index - 1], ending(text[0])).context(|| place(index))?;
        }
        hunk.check().context(|| place(0))?;
        Ok(hunk)
    }

    /// `usual_ending` completes a diff whose last line has none.
    fn push(&mut self, line: &'a [u8], previous: &'a [u8], usual_ending: &'static [u8]) -> Result<()> {
        let (kind, text) = match body(line) {
            [] => (Kind::Context, &[][..]),
            [b' ', text @ ..] => (Kind::Context, text),
            [b'-', text @ ..] => (Kind::Removed, text),
            [b'+', text @ ..] => (Kind::Added, text),
            [b'\\', b' ', ..] => {
                let Some(last) = self.lines.last_mut() else { bail!("this marker must follow a line") };
                // Unless the whole diff has CRLF, a carriage return here is the file's last byte.
                if last.ending == b"\r\n" && usual_ending == b"\n" {
                    last.body = &previous[1..previous.len() - 1];
                }
                last.ending = b"";
                return Ok(());
            }
            text if text.starts_with(b"diff ") || text.starts_with(b"Index: ") => {
                bail!("a second file starts here; send one diff for each file")
            }
            _ => bail!("a line of a hunk must start with a space, `-` or `+`"),
        };
        let ending = if line.ends_with(b"\n") { ending(line) } else { usual_ending };
        self.lines.push(Line { kind, body: text, ending });
        Ok(())
    }

    fn check(&self) -> Result<()> {
        if self.lines.is_empty() {
            bail!("the hunk is empty; add its lines or remove the header");
        }
        if self.lines.iter().all(|line| line.kind == Kind::Added) && self.stated_line != Some(0) {
            bail!("the hunk only adds lines; give it a line of context, or use `@@ -0 @@` for the top of the file");
        }
        for other_side in [Kind::Added, Kind::Removed] {
            let side = self.lines.iter().filter(|line| line.kind != other_side);
            if side.rev().skip(1).any(|line| line.ending.is_empty()) {
                bail!("only the last line of a side can have no newline; move or remove the marker");
            }
        }
        Ok(())
    }
}

/// The `N` of `@@ -N,C +M,D @@`. A bare `@@` has none.
fn stated_line(header: &[u8]) -> Result<Option<usize>> {
    let Some(numbers) = header[2..].trim_ascii_start().strip_prefix(b"-") else { return Ok(None) };
    let digits = numbers.split(|byte| b", \t\r\n@".contains(byte)).next().unwrap_or_default();
    match lines::show(digits).parse::<u32>() {
        Ok(number) => Ok(Some(number as usize)),
        Err(_) => bail!("a header looks like `@@ -12 @@` or `@@ -12,3 +12,4 @@`"),
    }
}
