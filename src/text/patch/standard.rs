//! Writes a patch out for GNU patch, which the original Vim plugin runs.

use super::place::distinct;
use super::{Kind, Patch};
use crate::error::Result;

impl Patch<'_> {
    /// A diff with exact headers, and by how many lines each hunk may move.
    pub fn standard(&self) -> Result<(String, Vec<usize>)> {
        let (mut diff, mut offsets, mut growth) = (b"--- buffer\n+++ buffer\n".to_vec(), Vec::new(), 0);
        for hunk in &self.hunks {
            let Some(start) = hunk.stated_start() else { bail!("give each hunk its line, as in `@@ -12 @@`") };
            let (old, new) = (hunk.without(Kind::Added), hunk.without(Kind::Removed).len());
            let side = |start: usize, count: usize| format!("{},{count}", start + usize::from(count > 0));
            let new_start = start.saturating_add_signed(growth);
            diff.extend(format!("@@ -{} +{} @@\n", side(start, old.len()), side(new_start, new)).bytes());
            let first_context = hunk.lines.iter().position(|line| line.kind == Kind::Context);
            for (index, line) in hunk.lines.iter().enumerate() {
                let marks: &[u8] = match line.kind {
                    // GNU patch ties a hunk with more leading than trailing context to the end of the file.
                    Kind::Context if first_context == Some(index) => b"-+",
                    Kind::Context => b" ",
                    Kind::Removed => b"-",
                    Kind::Added => b"+",
                };
                marks.iter().for_each(|mark| diff.extend([&[*mark], line.body, b"\n"].concat()));
            }
            offsets.push(distinct(&old).saturating_sub(1));
            growth += new as isize - old.len() as isize;
        }
        Ok((String::from_utf8_lossy(&diff).into_owned(), offsets))
    }
}
