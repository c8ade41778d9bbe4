//! Places a patch with only the lines near its hunks at hand, for a text that is costly to fetch.
//!
//! Invariant: where this succeeds, the result is that for the whole text.

use super::{Hunk, Patch, Replacement};
use std::ops::Range;

/// Stands for lines that are not at hand. No hunk is placed on it, as the spans cover its whole reach.
const GAP: &[u8] = b"\0\n";

impl<'a> Patch<'a> {
    /// The lines, counting from 0, that decide whether each hunk fits near its stated line: in order and apart.
    /// `None` if a hunk states no line.
    pub fn spans(&self) -> Option<Vec<Range<usize>>> {
        let span = |hunk: &Hunk| {
            let (stated, margin) = (hunk.stated_start()?, 2 * hunk.lines.len());
            Some(stated.saturating_sub(margin)..stated + margin)
        };
        let mut spans = self.hunks.iter().map(span).collect::<Option<Vec<_>>>()?;
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Some(spans)
    }

    /// What the patch does to a text of `line_count` lines, given the start and text of each of its
    /// [`spans`](Self::spans). `None` if it takes the whole text to tell.
    pub fn replacements_nearby(&self, line_count: usize, excerpts: &[(usize, &[u8])]) -> Option<Vec<Replacement>> {
        // Each gap shrinks to one line. `starts` has each excerpt's first line in the whole text and in the short one.
        let (mut content, mut starts, mut whole, mut short) = (Vec::new(), Vec::new(), 0, 0);
        for &(start, text) in excerpts {
            if whole < start {
                content.extend(GAP);
                short += 1;
            }
            content.extend_from_slice(text);
            starts.push([start, short]);
            let count = super::lines::split(text).count();
            (whole, short) = (start + count, short + count);
        }
        if whole < line_count {
            content.extend(GAP);
        }
        let convert = |line: usize, from: usize, to: usize| {
            let pair = starts[starts.partition_point(|pair| pair[from] <= line).checked_sub(1)?];
            Some(line - pair[from] + pair[to])
        };
        let moved = |hunk: &Hunk<'a>| {
            Some(Hunk { stated_line: Some(convert(hunk.stated_start()?, 0, 1)? + 1), lines: hunk.lines.clone() })
        };
        let patch = Self { hunks: self.hunks.iter().map(moved).collect::<Option<_>>()? };
        let restored = |Replacement { lines, text }| {
            let start = convert(lines.start, 1, 0)?;
            Some(Replacement { lines: start..start + lines.len(), text })
        };
        patch.place_in(&content, false).ok()?.into_iter().map(restored).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded(2000))]

        #[test]
        fn excerpts_give_what_the_whole_text_gives(
            text in "([ab]\n){0,60}",
            hunks in prop::collection::vec((0..50, "([-+ ][ab]\n){1,3}"), 1..4),
        ) {
            let diff = hunks.iter().map(|(line, body)| format!("@@ -{line} @@\n{body}")).collect::<Vec<_>>().concat();
            let Ok(patch) = Patch::parse(diff.as_bytes()) else { return Ok(()) };
            let bytes = |line: usize| (2 * line).min(text.len());
            let spans = patch.spans().unwrap();
            let excerpt = |span: &Range<usize>| (span.start, &text.as_bytes()[bytes(span.start)..bytes(span.end)]);
            let nearby = patch.replacements_nearby(text.len() / 2, &spans.iter().map(excerpt).collect::<Vec<_>>());
            prop_assert!(nearby.is_none() || nearby == patch.replacements(text.as_bytes()).ok());
            prop_assert_eq!(nearby, patch.place_in(text.as_bytes(), false).ok());
        }
    }
}
