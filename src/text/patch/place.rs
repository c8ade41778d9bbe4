//! Finds where each hunk belongs.
//!
//! Invariant: a hunk applies near its stated line, or at the only place where it fits. Its old lines
//! match byte for byte, apart from line endings and a byte order mark.

use super::{Hunk, Kind, Line, Patch, Replacement};
use crate::error::{Context, Result};
use crate::text::diff::lines::{self, BOM, body, ending};
use crate::text::diff::miss::{self, Bounds};
use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

const PLACES_NAMED: usize = 5;

impl Patch<'_> {
    /// What the patch does to `content`, in the order of the lines.
    pub fn replacements(&self, content: &[u8]) -> Result<Vec<Replacement>> {
        self.place_in(content, true)
    }

    /// Unless `content` `is_whole`, no hunk is looked for far from its stated line.
    pub(super) fn place_in(&self, content: &[u8], is_whole: bool) -> Result<Vec<Replacement>> {
        if lines::is_utf16(content) && self.hunks.iter().flat_map(|hunk| &hunk.lines).all(|l| !l.body.contains(&0)) {
            bail!("the file is UTF-16, and the diff is not; convert the file with a command first");
        }
        // The mark stays in front of the first line, unless the diff itself deals with it.
        let names_mark = self.hunks.iter().flat_map(|hunk| &hunk.lines).any(|line| line.body.starts_with(BOM));
        let unmarked = content.strip_prefix(BOM).filter(|_| !names_mark);
        let file = File::new(unmarked.unwrap_or(content), is_whole);

        let mut placed = Vec::new();
        let mut previous = Previous::default();
        for (index, hunk) in self.hunks.iter().enumerate() {
            let name = || format!("hunk {} of {}", index + 1, self.hunks.len());
            let start = file.place(hunk, previous).context(name)?;
            let runs = file.runs(hunk, start).context(name)?;
            let stated = hunk.stated_start().unwrap_or(start);
            let changed_until = runs.last().map_or(0, |run| run.lines.end);
            previous = Previous { stated, shift: start as isize - stated as isize, changed_until };
            placed.extend(runs.into_iter().map(|run| (run, index + 1)));
        }
        placed.sort_by_key(|(run, _)| (run.lines.start, run.lines.end));
        for pair in placed.windows(2) {
            let ((first, one), (second, other)) = (&pair[0], &pair[1]);
            let unterminated = !first.text.is_empty() && !first.text.ends_with(b"\n");
            if first.lines.end > second.lines.start || first.lines == second.lines || unterminated {
                bail!("hunks {one} and {other} overlap at line {}; merge them into one", second.lines.start + 1);
            }
        }
        let mut replacements: Vec<_> = placed.into_iter().map(|(run, _)| run).collect();
        if unmarked.is_some() {
            file.restore_mark(&mut replacements);
        }
        Ok(replacements)
    }
}

impl<'a> Hunk<'a> {
    pub(super) fn stated_start(&self) -> Option<usize> {
        self.stated_line.map(|line| line.saturating_sub(1))
    }

    pub(super) fn without(&self, kind: Kind) -> Vec<Line<'a>> {
        self.lines.iter().copied().filter(|line| line.kind != kind).collect()
    }

    /// The `---` and `+++` lines of a further file read as a removed and an added line.
    fn ends_in_file_names(&self) -> bool {
        matches!(&self.lines[..], [.., from, to] if from.body.starts_with(b"-- ") && to.body.starts_with(b"++ "))
    }
}

/// How many different lines a side has.
pub(super) fn distinct(side: &[Line]) -> usize {
    side.iter().map(|line| line.body).collect::<HashSet<_>>().len()
}

/// What the hunk before says about the place of the next.
#[derive(Clone, Copy, Default)]
struct Previous {
    stated: usize,
    shift: isize,
    changed_until: usize,
}

#[derive(Clone, Copy)]
enum Endings {
    Exact,
    Either,
}

struct File<'a> {
    content: &'a [u8],
    is_whole: bool,
    lines: Vec<&'a [u8]>,
    /// Where each line occurs. Made only if a hunk is far from its stated place.
    index: OnceCell<HashMap<&'a [u8], Vec<usize>>>,
}

impl<'a> File<'a> {
    fn new(content: &'a [u8], is_whole: bool) -> Self {
        Self { content, is_whole, lines: lines::split(content).collect(), index: OnceCell::new() }
    }

    /// The line, counting from 0, where the old side of `hunk` starts.
    fn place(&self, hunk: &Hunk, previous: Previous) -> Result<usize> {
        let (old, new) = (hunk.without(Kind::Added), hunk.without(Kind::Removed));
        let close = if old.is_empty() { Some(0) } else { self.near(hunk, &old, previous) };
        let start = close.map_or_else(|| self.distant(hunk, &old, &new, previous), Ok)?;

        // Lines added beyond the context leave the old side whole, so such a hunk would fit again and again.
        let is_added = |line: &&Line| line.kind == Kind::Added;
        let leading = if old.is_empty() { 0 } else { hunk.lines.iter().take_while(is_added).count() };
        let extends = new.len() > old.len() && (leading > 0 || hunk.lines.last().filter(is_added).is_some());
        // Blank lines and brackets do come twice in a row.
        let has_words = hunk.lines.iter().filter(is_added).any(|line| line.body.iter().any(u8::is_ascii_alphanumeric));
        match start.checked_sub(leading) {
            Some(at) if extends && has_words && self.fits(&new, at, Endings::Either) => bail!(
                "it looks already applied, since line {} has its new text; to repeat that text, give context on both sides",
                at + 1
            ),
            _ => Ok(start),
        }
    }

    /// The only place of a hunk that does not fit near its stated line.
    fn distant(&self, hunk: &Hunk, old: &[Line], new: &[Line], previous: Previous) -> Result<usize> {
        if !self.is_whole {
            bail!("it does not fit near its stated line");
        }
        let places = self.anywhere(old);
        // Looking further would repeat the change on some other text that happens to fit.
        let applied = self.near(hunk, new, previous).or_else(|| match (&places[..], &self.anywhere(new)[..]) {
            ([], [only]) => Some(*only),
            _ => None,
        });
        let adds = hunk.lines.iter().any(|line| line.kind == Kind::Added);
        match (&places[..], applied.filter(|_| adds || new.len() > 1)) {
            ([_, ..], Some(start)) => bail!(
                "it looks reversed or already applied, since line {} has its new text; read the file again",
                start + 1
            ),
            ([only], _) => Ok(*only),
            ([], _) if hunk.ends_in_file_names() => {
                bail!("a second file starts in it; send one diff for each file")
            }
            ([], applied) => {
                let wanted: Vec<_> = old.iter().map(|line| line.body).collect();
                // The new text may be there by chance, so the miss is explained all the same.
                let hint = applied.map_or(String::new(), |start| {
                    format!(" (line {} has its new text, so it may be reversed or already applied)", start + 1)
                });
                let miss = miss::explain(self.content, &wanted, Bounds::WholeLines);
                bail!("its old lines were not found{hint}: {miss}")
            }
            _ => {
                let numbers: Vec<_> = places.iter().map(|start| (start + 1).to_string()).collect();
                bail!(
                    "it is ambiguous: it fits at lines {}, each at too large an offset from its header; \
                     put the right line number there, or add context",
                    numbers.join(", ")
                )
            }
        }
    }

    /// A hunk may move by one line fewer than it has distinct lines. The nearest place wins, then the later.
    fn near(&self, hunk: &Hunk, side: &[Line], previous: Previous) -> Option<usize> {
        let stated = hunk.stated_start()?;
        let anchored = stated == 0 && hunk.lines.last().is_some_and(|line| line.kind == Kind::Context);
        let reach = if anchored { 0 } else { distinct(side).checked_sub(1)? };
        let leading = hunk.lines.iter().take_while(|line| line.kind == Kind::Context).count();
        let floor = if stated >= previous.stated { previous.changed_until.saturating_sub(leading) } else { 0 };
        let expected = stated.saturating_add_signed(previous.shift);
        [Endings::Exact, Endings::Either].into_iter().find_map(|endings| {
            let starts = stated.saturating_sub(reach).max(floor)..=stated + reach;
            let fitting = starts.filter(|&start| self.fits(side, start, endings));
            fitting.min_by_key(|&start| (start.abs_diff(expected), start < expected))
        })
    }

    /// The first few places where `side` fits, found through its rarest line.
    fn anywhere(&self, side: &[Line]) -> Vec<usize> {
        let index = self.index.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            self.lines.iter().enumerate().for_each(|(at, line)| index.entry(body(line)).or_default().push(at));
            index
        });
        let occurrences = side.iter().map(|line| index.get(line.body).map_or(&[][..], Vec::as_slice));
        let Some((offset, rarest)) = occurrences.enumerate().min_by_key(|(_, places)| places.len()) else {
            return Vec::new();
        };
        let starts = rarest.iter().filter_map(|at| at.checked_sub(offset));
        starts.filter(|&start| self.fits(side, start, Endings::Either)).take(PLACES_NAMED).collect()
    }

    fn fits(&self, side: &[Line], start: usize, endings: Endings) -> bool {
        let agree = |(line, found): (&Line, &&[u8])| {
            let any_ending = matches!(endings, Endings::Either) && !line.ending.is_empty();
            line.body == body(found) && (any_ending || line.ending == ending(found))
        };
        self.lines.get(start..start + side.len()).is_some_and(|found| side.iter().zip(found).all(agree))
    }

    /// The runs of changed lines of a hunk that fits at `start`.
    fn runs(&self, hunk: &Hunk, start: usize) -> Result<Vec<Replacement>> {
        let old = hunk.without(Kind::Added);
        // A diff that has the file's own endings has chosen those of its new lines too.
        let shows_endings = old.iter().any(|line| !line.ending.is_empty());
        let has_endings = self.lines.first().is_some_and(|line| line.ends_with(b"\n"));
        let keeps_endings = !has_endings || (shows_endings && self.fits(&old, start, Endings::Exact));
        let overlooks_open_end = old.last().is_some_and(|line| !line.ending.is_empty())
            && !self.lines[start + old.len() - 1].ends_with(b"\n");
        let mut runs = Vec::new();
        let mut at = start;
        for run in hunk.lines.chunk_by(|one, next| (one.kind == Kind::Context) == (next.kind == Kind::Context)) {
            let mut lines = at..at + run.iter().filter(|line| line.kind != Kind::Added).count();
            at = lines.end;
            if run[0].kind == Kind::Context {
                continue;
            }
            let mut text = Vec::new();
            for (index, line) in run.iter().filter(|line| line.kind == Kind::Added).enumerate() {
                if line.ending.is_empty() && lines.end < self.lines.len() {
                    bail!("it ends without a newline, but not at the end of the file; remove that marker");
                }
                let neighbour = (lines.start + index).min(lines.end.saturating_sub(1));
                let as_given = keeps_endings || line.ending.is_empty();
                text.extend([line.body, if as_given { line.ending } else { self.ending_at(neighbour) }].concat());
            }
            if overlooks_open_end && lines.end == self.lines.len() {
                if lines.is_empty() {
                    lines.start -= 1;
                    text = [self.lines[lines.start], self.ending_at(lines.start), &text].concat();
                }
                text.truncate(body(&text).len());
            }
            runs.push(Replacement { lines, text });
        }
        Ok(runs)
    }

    /// The ending of this line, or of the one before if it has none.
    fn ending_at(&self, at: usize) -> &'static [u8] {
        self.lines[..=at].iter().rev().map(|line| ending(line)).find(|ending| !ending.is_empty()).unwrap_or(b"\n")
    }

    /// Keeps the byte order mark, which belongs to the first line, at the very start.
    fn restore_mark(&self, replacements: &mut Vec<Replacement>) {
        if replacements.first().is_none_or(|first| first.lines.start > 0) {
            return;
        }
        let at_top = replacements.iter().take_while(|run| run.lines.start == 0).count();
        let mut top = Replacement { lines: 0..0, text: BOM.to_vec() };
        for run in replacements.drain(..at_top) {
            top.lines.end = run.lines.end;
            top.text.extend(run.text);
        }
        if top.lines.is_empty() {
            top.lines.end = 1;
            top.text.extend_from_slice(self.lines.first().copied().unwrap_or_default());
        }
        replacements.insert(0, top);
    }
}
