//! Places a patch with only the lines near its hunks at hand, for a text that is costly to fetch.
//!
//! Invariant: where this succeeds, the result is that for the whole text.

use super::{Patch, Replacement};
use std::ops::Range;

/// Stands for a line that is not at hand. No hunk is placed on one, as the spans cover its whole reach.
const UNKNOWN_LINE: &[u8] = b"\0\n";

impl Patch<'_> {
    /// The lines, counting from 0, that decide whether each hunk fits near its stated line: in order and apart.
    /// `None` if a hunk states no line.
    pub fn spans(&self) -> Option<Vec<Range<usize>>> {
        let span = |hunk: &super::Hunk| {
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
        let (mut content, mut next_line) = (Vec::new(), 0);
        for (start, text) in excerpts.iter().filter(|(start, _)| *start < line_count) {
            content.extend(UNKNOWN_LINE.repeat(start.checked_sub(next_line)?));
            content.extend_from_slice(text);
            next_line = start + super::lines::split(text).count();
        }
        if next_line < line_count {
            content.extend(UNKNOWN_LINE);
        }
        self.place_in(&content, false).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn excerpts_give_what_the_whole_text_gives(
            text in "([abc]\n){0,60}",
            hunks in prop::collection::vec((0..70, "([-+ ][abc]\n){1,4}"), 1..3),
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
