//! Cases for the whole engine, and its round trip with the diffs that we make.

use super::*;
use crate::text::diff::unified;
use proptest::prelude::*;

fn patched(content: &[u8], diff: &[u8]) -> Result<Vec<u8>> {
    Patch::parse(diff)?.apply(content)
}

#[test]
fn accepted_forms() {
    let cases = [
        ("a\nb\n", "junk\n--- x\n+++ y\n@@ -2,9 +7,9 @@ fn\n-b\n+B\n\n\n", "a\nB\n"),
        ("a\n", "@@ -0 @@\n+top", "top\na\n"),
        ("", "@@ -0,0 +1 @@\n+a\r\n", "a\r\n"),
        ("a\n\nb\n", "@@ -1 @@\n a\n\n-b\n", "a\n\n"),
        ("a\nb\nc\n", "@@\n-c\n+C\n@@ @@\n-a\n+A\n", "A\nb\nC\n"),
        ("a\nb\nc\n", "@@ -90 @@\n-b\n+B\n", "a\nB\nc\n"),
        ("x\nx\nx\n", "@@ -2 @@\n-x\n+y\n", "x\ny\nx\n"),
        // Of two places equally near, the later; and the shift of the hunk before counts.
        ("a\nb\na\nb\n", "@@ -2 @@\n a\n-b\n+B\n", "a\nb\na\nB\n"),
        ("p\nq\na\nb\na\nb\n", "@@ -2 @@\n p\n-q\n+Q\n@@ -4 @@\n a\n-b\n+B\n", "p\nQ\na\nB\na\nb\n"),
        ("a", "@@ -1 @@\n-a\n\\ No newline at end of file\n+a\n", "a\n"),
        ("a\n", "@@ -1 @@\n-a\n+b\n\\ No newline at end of file\n", "b"),
        ("a\r", "@@ -1 @@\n-a\r\n\\ No newline at end of file\n+b\r\n\\ No newline at end of file\n", "b\r"),
        ("a\nb", "@@ -2 @@\n-b\n+B\n", "a\nB"),
        ("a\r\nb", "@@ -2 @@\n b\n+c\n", "a\r\nb\r\nc"),
        ("a\r\nb\nc\r\n", "@@ -1 @@\n a\n+x\n b\n-c\n+C\n", "a\r\nx\r\nb\nC\r\n"),
        ("a\nb\n", "@@ -1 @@\r\n a\r\n-b\r\n+B\r\n", "a\nB\n"),
        ("a\r\n", "@@ -1 @@\n-a\r\n+a\n", "a\n"),
        ("a\r\nb", "@@ -2 @@\n-b\n\\ No newline at end of file\n+b\n+c\n", "a\r\nb\r\nc\r\n"),
        ("a\n}\n", "@@ -1 @@\n a\n+}\n", "a\n}\n}\n"),
        ("a\nb\n", "@@ -1 @@\n a\n+b\n b\n", "a\nb\nb\n"),
        ("a\r\n", "@@ -0 @@\n+top\n", "top\r\na\r\n"),
        ("\u{FEFF}a\n", "@@ -1 @@\n-a\n+b\n", "\u{FEFF}b\n"),
        ("\u{FEFF}a\n", "@@ -0 @@\n+top\n", "\u{FEFF}top\na\n"),
        ("\u{FEFF}a\n", "@@ -1 @@\n-\u{FEFF}a\n+a\n", "a\n"),
    ];
    for (content, diff, expected) in cases {
        assert_eq!(patched(content.as_bytes(), diff.as_bytes()), Ok(expected.into()), "{diff:?}");
    }
    assert_eq!(patched(b"\xE9\n\xFF\n", b"@@ -2 @@\n-\xFF\n+\0\n").unwrap(), b"\xE9\n\0\n");
}

#[test]
fn refusals_name_their_cause() {
    let cases = [
        ("a\n", "-a\n+b\n", "no hunks"),
        ("a\n", "@@ -1 @@\n", "empty"),
        ("a\n", "@@ -x @@\n-a\n", "a header looks like"),
        ("a\n", "@@ -1 @@\n-a\nb\n", "line 3 of the diff"),
        ("a\n", "@@ -1,0 +2 @@\n+b\n", "only adds lines"),
        ("a\n", "@@ -1 @@\n-a\ndiff --git a/y b/y\n", "second file"),
        ("a\n", "@@ -1 @@\n-a\n--- a/y\n+++ b/y\n@@ -1 @@\n-y\n", "second file"),
        ("x\ny\nx\n", "@@ -2 @@\n-x\n+z\n", "lines 1, 3, each at too large an offset"),
        ("b\n", "@@ -1 @@\n-a\n+b\n", "already applied"),
        ("b\nc\na\n", "@@ -1 @@\n-a\n+b\n", "already applied"),
        ("a\nb\nc\n", "@@ -1,2 +1,3 @@\n a\n b\n+c\n", "already applied"),
        ("a\nx\nb\n", "@@ -2 @@\n+x\n b\n", "already applied"),
        ("a\nb\n", "--- /dev/null\n+++ b/n\n@@ -0,0 +1,2 @@\n+a\n+b\n", "already applied"),
        ("a\nb\n\tc\n", "@@ -1 @@\n a\n b\n-    c\n", "line 3 differs in white space"),
        ("\tone\ntwo\n", "@@ -1 @@\n-  one\n+two\n", "line 1 differs in white space"),
        ("a\n\tb\n", "@@ -1 @@\n-a\n+A\n@@ -2 @@\n-  b\n+c\n", "hunk 2 of 2: its old lines were not found"),
        ("a\nb\n", "@@ -1 @@\n-a\n+x\n@@ -1 @@\n-a\n+y\n", "overlap"),
        ("a\nb\n", "@@ -1 @@\n-a\n+x\n\\ No newline at end of file\n", "not at the end"),
    ];
    for (content, diff, part) in cases {
        let error = patched(content.as_bytes(), diff.as_bytes()).unwrap_err();
        assert!(error.message().contains(part), "{diff:?}: {error}");
    }
}

#[test]
fn replacements_leave_context_out() {
    let runs = Patch::parse(b"@@ -1 @@\n a\n-b\n c\n+d\n").unwrap().replacements(b"a\nb\nc\n").unwrap();
    assert_eq!(runs, [Replacement { lines: 1..2, text: vec![] }, Replacement { lines: 3..3, text: b"d\n".into() }]);
}

/// A file of distinct lines, and a version of it with some lines dropped, changed or added.
fn versions() -> impl Strategy<Value = (String, String)> {
    prop::collection::vec(0..20u8, 1..80).prop_map(|fates| {
        let line = |(number, fate): (usize, &u8)| match fate {
            0 => String::new(),
            1 => format!("changed {number}\n"),
            2 => format!("line {number}\nadded {number}\n"),
            _ => format!("line {number}\n"),
        };
        let old = (0..fates.len()).map(|number| format!("line {number}\n")).collect();
        (old, fates.iter().enumerate().map(line).collect())
    })
}

proptest! {
    #![proptest_config(crate::fuzz::seeded(500))]

    #[test]
    fn a_diff_turns_its_old_file_into_the_new(
        margin in "(a\n|b\n){0,60}", old in "(a|b|\n|\n|\r\n){0,40}", new in "(a|b|\n|\n|\r\n){0,40}", closed: bool,
    ) {
        let file = |middle: &str| [margin.as_str(), middle, if closed { &margin } else { "" }].concat().into_bytes();
        let (old, new) = (file(&old), file(&new));
        if old != new {
            prop_assert_eq!(patched(&old, unified(&old, &new).as_bytes()), Ok(new));
        }
    }

    #[test]
    fn a_diff_fits_the_file_moved_and_saved_another_way((old, new) in versions(), moved in 0..30usize, crlf: bool, mark: bool) {
        let saved = |text: &str| {
            let text = ["\u{FEFF}".repeat(mark.into()), "above\n".repeat(moved), text.into()].concat();
            if crlf { text.replace('\n', "\r\n") } else { text }.into_bytes()
        };
        if old != new {
            prop_assert_eq!(patched(&saved(&old), unified(old.as_bytes(), new.as_bytes()).as_bytes()), Ok(saved(&new)));
        }
    }

    #[test]
    fn any_diff_gives_an_error_or_ordered_replacements(
        content in "\u{FEFF}?(a|b|\n|\n|\r\n){0,8}", diff in "(@@( -[0-4])?\n(([-+ ][ab]?|\\\\ N|)\r?\n){0,4}){1,3}",
    ) {
        if let Ok(runs) = Patch::parse(diff.as_bytes()).and_then(|patch| patch.replacements(content.as_bytes())) {
            prop_assert!(runs.windows(2).all(|pair| pair[0].lines.end <= pair[1].lines.start));
            prop_assert!(runs.iter().all(|run| run.lines.end <= lines::split(content.as_bytes()).count()));
        }
    }
}
