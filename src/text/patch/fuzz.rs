//! Mutated files and diffs.

use super::{Kind, Patch, lines};
use crate::fuzz::fuzz;
use crate::text::diff::unified;

/// A file, `~` and a diff.
const CASES: [&str; 4] = [
    "a\nb\nc\nd\ne\n~--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@ fn\n a\n-b\n+B\n@@ -4 @@\n d\n+x\n e\n",
    "\u{FEFF}a\r\n\r\nb~@@\r\n a\r\n\r\n-b\r\n\\ No newline at end of file\r\n+é\r\n",
    "a\nb\na\nb\n~@@ -0 @@\n+top\n@@ -3 @@\n a\n-b\n+c\n\\ No newline at end of file\n",
    "\ta\n b\n~@@ -2 @@\n- b\n",
];

fn halves(case: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'~', case).map_or((case, &[]), |at| (&case[..at], &case[at + 1..]))
}

#[test]
fn a_patch_is_refused_or_changes_the_length_as_its_lines_say() {
    fuzz(&CASES, |case| {
        let (content, diff) = halves(case);
        let Ok(patch) = Patch::parse(diff) else { return false };
        let _ = (patch.standard(), patch.spans(), patch.check_encoding(content));
        let Ok(patched) = patch.apply(content) else { return false };
        let letters = |text: &[u8]| text.iter().filter(|byte| byte.is_ascii_graphic()).count();
        let of_kind = |kind| -> usize {
            let lines = patch.hunks.iter().flat_map(|hunk| &hunk.lines);
            lines.filter(|line| line.kind == kind).map(|line| letters(line.body)).sum()
        };
        assert_eq!(letters(&patched) + of_kind(Kind::Removed), letters(content) + of_kind(Kind::Added));
        true
    });
}

#[test]
fn our_own_diff_of_any_two_texts_applies() {
    fuzz(&CASES, |case| {
        let (old, new) = halves(case);
        let is_shown_as_it_is = |text: &[u8]| lines::show(text).as_bytes() == text;
        let is_usable = old != new && is_shown_as_it_is(old) && is_shown_as_it_is(new);
        if is_usable {
            let diff = unified(old, new);
            let patched = Patch::parse(diff.as_bytes()).and_then(|patch| patch.apply(old));
            assert_eq!(
                patched.map(|text| text.escape_ascii().to_string()),
                Ok(new.escape_ascii().to_string()),
                "{diff}"
            );
        }
        is_usable
    });
}
