//! Shows how two versions of a file differ.
//!
//! Invariant: the time is bounded. When it runs out the diff is longer than it need be, but still true.

pub mod lines;
pub mod miss;

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{DiffOp, DiffTag};
use std::fmt::Write;
use std::time::{Duration, Instant};

const CONTEXT_LINES: usize = 3;
const TIME_LIMIT: Duration = Duration::from_millis(500);

/// The hunks of a unified diff from `old` to `new`, empty if they are equal.
pub fn unified(old: &[u8], new: &[u8]) -> String {
    let (head, tail) = shared_margins(old, new);
    let skipped = lines::count(&old[..head]);
    let old: Vec<_> = lines::split(&old[head..old.len() - tail]).collect();
    let new: Vec<_> = lines::split(&new[head..new.len() - tail]).collect();
    let steps = steps(&old, &new, Instant::now() + TIME_LIMIT);

    let (mut old_at, mut new_at) = (0, 0);
    let mut diff = String::new();
    for hunk in similar::group_diff_ops(steps, CONTEXT_LINES) {
        if let Some((DiffTag::Equal, old_range, _)) = hunk.first().map(|step| step.as_tag_tuple()) {
            new_at += old_range.start - old_at;
            old_at = old_range.start;
        }
        let side = |at: usize, count: usize| format!("{},{count}", skipped + at + usize::from(count > 0));
        let old_side = side(old_at, hunk.iter().map(|step| step.old_range().len()).sum());
        let new_side = side(new_at, hunk.iter().map(|step| step.new_range().len()).sum());
        let _ = writeln!(diff, "@@ -{old_side} +{new_side} @@");
        for step in hunk {
            let old_lines = &old[old_at..][..step.old_range().len()];
            let new_lines = &new[new_at..][..step.new_range().len()];
            if step.tag() == DiffTag::Equal {
                push_lines(&mut diff, ' ', old_lines);
            } else {
                push_lines(&mut diff, '-', old_lines);
                push_lines(&mut diff, '+', new_lines);
            }
            old_at += old_lines.len();
            new_at += new_lines.len();
        }
    }
    diff
}

/// How to get from the `old` lines to the `new`. Go by the lengths of the steps: `similar` can misplace a deletion on
/// the new side and an insertion on the old.
pub fn steps(old: &[&[u8]], new: &[&[u8]], deadline: Instant) -> Vec<DiffOp> {
    // The crate's own functions for this would link all three of its algorithms.
    let mut found = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) = myers::diff_deadline(&mut found, old, 0..old.len(), new, 0..new.len(), Some(deadline));
    found.into_inner().into_inner().into_ops()
}

fn push_lines(diff: &mut String, sign: char, lines: &[&[u8]]) {
    for line in lines {
        diff.push(sign);
        diff.push_str(&lines::show(line));
        if !line.ends_with(b"\n") {
            diff.push_str("\n\\ No newline at end of file\n");
        }
    }
}

/// How many bytes of whole lines at the start and at the end are equal and too far from a change to be context.
fn shared_margins(old: &[u8], new: &[u8]) -> (usize, usize) {
    const BLOCK: usize = 64;
    let equal_bytes = |(old, new): (&[u8], &[u8])| (old == new).then_some(old.len());
    let same_start: usize = old.chunks(BLOCK).zip(new.chunks(BLOCK)).map_while(equal_bytes).sum();
    let head = memchr::memrchr_iter(b'\n', &old[..same_start]).nth(CONTEXT_LINES).map_or(0, |at| at + 1);
    let ends = old[same_start..].rchunks(BLOCK).zip(new[same_start..].rchunks(BLOCK));
    let same_end: usize = ends.map_while(equal_bytes).sum();
    let last_context = memchr::memchr_iter(b'\n', &old[old.len() - same_end..]).nth(CONTEXT_LINES);
    (head, last_context.map_or(0, |at| same_end - at - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_deep_in_a_file_has_its_line_numbers_and_context() {
        let old: String = (1..=500).map(|number| format!("{number}\n")).collect();
        let diff = unified(old.as_bytes(), old.replace("\n250\n", "\nx\ny\n").as_bytes());
        assert_eq!(diff, "@@ -247,7 +247,8 @@\n 247\n 248\n 249\n-250\n+x\n+y\n 251\n 252\n 253\n");
        assert_eq!(unified(old.as_bytes(), old.as_bytes()), "");
    }

    #[test]
    fn other_bytes_and_a_missing_last_ending_are_shown() {
        assert_eq!(unified(b"", b"caf\xE9"), "@@ -0,0 +1,1 @@\n+caf\\x{E9}\n\\ No newline at end of file\n");
    }
}
