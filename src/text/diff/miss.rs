//! Explains why some text was not found: where it nearly is, and what differs there.
//!
//! Invariant: the time grows with the size of the file plus that of the text, not with their product.

use super::lines::{self, body};
use std::collections::HashMap;

/// A line that the wanted text repeats more often than this says little about its place.
const MOST_REPEATS: usize = 4;
const SHOWN_BYTES: usize = 160;

/// Where the wanted text may begin and end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bounds {
    /// At line boundaries.
    WholeLines,
    /// Within a line too.
    Anywhere,
}

/// Describes the place in `content` that is most like the `wanted` lines, and what to do next.
pub fn explain(content: &[u8], wanted: &[&[u8]], bounds: Bounds) -> String {
    let not_utf8 = lines::why_not_utf8(content, 1);
    if let Some(reason) = not_utf8.filter(|_| lines::is_utf16(content) || wanted.iter().any(|line| !line.is_ascii())) {
        return format!("{reason}, so this text cannot match; send file-patch a Base64 diff in the file's encoding");
    }
    let present: Vec<_> = lines::split(content.strip_prefix(lines::BOM).unwrap_or(content)).map(body).collect();
    let wanted: Vec<_> = wanted.iter().map(|line| body(line)).collect();
    let Some(start) = most_shared_lines(&present, &wanted).or_else(|| most_similar_line(&present, &wanted)) else {
        return "nothing in the file is like it; read the file again".into();
    };
    let agrees = |index: usize, found: &[u8]| match (bounds, index == 0, index + 1 == wanted.len()) {
        (Bounds::Anywhere, true, false) => found.ends_with(wanted[index]),
        (Bounds::Anywhere, false, true) => found.starts_with(wanted[index]),
        _ => found == wanted[index],
    };
    let differs = |&index: &usize| present.get(start + index).is_none_or(|found| !agrees(index, found));
    let difference = match (0..wanted.len()).find(differs).map(|index| (index, present.get(start + index))) {
        Some((index, Some(found))) => contrast(start + index + 1, found, wanted[index]),
        Some((_, None)) => format!("the file ends after line {}", present.len()),
        None => "only the end of the last line differs".into(),
    };
    format!("the nearest text starts at line {}, but {difference}\nCopy the text exactly as the file has it", start + 1)
}

fn contrast(number: usize, found: &[u8], wanted: &[u8]) -> String {
    let same = found.iter().zip(wanted).take_while(|(found, wanted)| found == wanted).count();
    let from = same.saturating_sub(SHOWN_BYTES / 2);
    let quote = |line: &[u8]| {
        let to = line.len().min(from + SHOWN_BYTES);
        let dots = |cut: bool| if cut { "..." } else { "" };
        format!("{}{:?}{}", dots(from > 0), lines::show(&line[from..to]), dots(to < line.len()))
    };
    let kind = if without_blanks(found) == without_blanks(wanted) { " in white space" } else { "" };
    format!("line {number} differs{kind}:\n  file: {}\n  sent: {}", quote(found), quote(wanted))
}

fn without_blanks(line: &[u8]) -> Vec<u8> {
    line.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

/// Each line that both sides have, white space apart, votes for the start that it implies.
fn most_shared_lines(present: &[&[u8]], wanted: &[&[u8]]) -> Option<usize> {
    let mut places: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
    for (index, line) in wanted.iter().enumerate() {
        places.entry(without_blanks(line)).or_default().push(index);
    }
    let mut votes = vec![0; present.len()];
    for (at, line) in present.iter().enumerate() {
        let line = without_blanks(line);
        for index in places.get(&line).into_iter().flatten().take(MOST_REPEATS) {
            votes[at.saturating_sub(*index)] += line.len();
        }
    }
    first_best(votes.into_iter(), 1)
}

/// Looks for the line that has the most byte pairs of the longest wanted line.
fn most_similar_line(present: &[&[u8]], wanted: &[&[u8]]) -> Option<usize> {
    fn pairs(line: &[u8]) -> impl Iterator<Item = usize> {
        line.trim_ascii().windows(2).map(|pair| usize::from(pair[0]) << 8 | usize::from(pair[1]))
    }
    let (index, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim_ascii().len())?;
    // For each wanted pair, the last line that was credited with it.
    let mut credited = vec![None; 1 << 16];
    let distinct = pairs(longest).filter(|&pair| credited[pair].replace(usize::MAX).is_none()).count();
    let scores = present.iter().enumerate().map(|(at, line)| {
        pairs(line).filter(|&pair| credited[pair].is_some() && credited[pair].replace(at) != Some(at)).count()
    });
    first_best(scores, distinct / 2 + 1).map(|at| at.saturating_sub(index))
}

fn first_best(scores: impl Iterator<Item = usize>, least: usize) -> Option<usize> {
    let good = scores.enumerate().filter(|(_, score)| *score >= least);
    good.min_by_key(|(_, score)| std::cmp::Reverse(*score)).map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(content: &[u8], wanted: &str, part: &str) {
        let text = explain(content, &lines::split(wanted.as_bytes()).collect::<Vec<_>>(), Bounds::Anywhere);
        assert!(text.contains(part), "{text}");
    }

    #[test]
    fn the_nearest_place_and_its_difference_are_named() {
        let content = b"fn a() {\n\tone();\n}\nfn b() {\n\tlet total = two();\n}\n";
        check(content, "b() {\n    let total = two();\n", "line 5 differs in white space:\n  file: \"\\tlet total");
        check(content, "let totl = two", "line 5 differs:");
        check(content, "unrelated", "nothing in the file");
        check(b"\ncaf\xE9\n", "café", "not UTF-8 (byte E9 in line 2)");
        check(b"\xFF\xFEa\0", "ab", "UTF-16");
    }
}
