//! Cuts a text into chunks that start at headings and definitions.
//!
//! Invariant: the chunks are pieces of the text in its order, none above [`LARGEST`], and only blank ones are left out.
//! Definitions are told by their look, so that no language needs a parser.

use std::mem;

/// In bytes: about 512 tokens.
const LARGEST: usize = 2048;
/// A shorter piece of code shares a chunk with the next definition.
const SMALLEST: usize = 256;
const LONGEST_HEADING: usize = 120;
/// Methods count as definitions; what is nested deeper does not.
const DEEPEST_INDENT: usize = 4;

const PROSE: [&str; 8] = ["md", "markdown", "mdx", "rst", "adoc", "txt", "pod", "org"];
const MODIFIERS: [&str; 19] = [
    "pub",
    "export",
    "default",
    "async",
    "unsafe",
    "extern",
    "static",
    "public",
    "private",
    "protected",
    "internal",
    "abstract",
    "final",
    "override",
    "open",
    "data",
    "local",
    "const",
    "sealed",
];
const DEFINERS: [&str; 22] = [
    "fn",
    "def",
    "defp",
    "defmodule",
    "class",
    "struct",
    "enum",
    "trait",
    "impl",
    "interface",
    "func",
    "function",
    "fun",
    "sub",
    "type",
    "typedef",
    "module",
    "mod",
    "namespace",
    "object",
    "record",
    "macro_rules",
];
const STATEMENTS: [&str; 16] = [
    "if", "else", "elif", "elsif", "for", "foreach", "while", "switch", "match", "catch", "return", "with", "using",
    "let", "unless", "until",
];

/// A piece of a text.
#[derive(Debug, PartialEq, Eq)]
pub struct Chunk<'a> {
    /// From 1.
    pub first_line: usize,
    pub last_line: usize,
    /// The heading or definition that it falls under.
    pub heading: &'a str,
    pub text: &'a str,
}

/// Whether a file of this name is cut at headings.
pub fn is_prose(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    match name.rsplit_once('.') {
        Some((_, extension)) => PROSE.iter().any(|known| known.eq_ignore_ascii_case(extension)),
        None => !name.contains(char::is_lowercase),
    }
}

pub fn cut(text: &str, is_prose: bool) -> Vec<Chunk<'_>> {
    let text = text.trim_start_matches('\u{FEFF}');
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let mut offsets = vec![0];
    lines.iter().for_each(|line| offsets.push(offsets[offsets.len() - 1] + line.len()));

    let mut sections: Vec<(usize, &str)> = vec![(0, "")];
    let mut after_heading = 0;
    for (line, heading) in if is_prose { headings(&lines) } else { definitions(&lines) } {
        let (start, above) = sections.last_mut().expect("there is a first");
        let stands_alone = match is_prose {
            true => lines[mem::replace(&mut after_heading, line + 1)..line].iter().any(|it| is_body(it)),
            false => offsets[line] - offsets[*start] >= SMALLEST,
        };
        let heading = &heading[..boundary_before(heading, LONGEST_HEADING)];
        if stands_alone {
            sections.push((line, heading));
        } else if is_prose || above.is_empty() {
            *above = heading;
        }
    }

    let (mut chunks, mut first_line) = (Vec::new(), 1);
    let ends = sections.iter().skip(1).map(|(line, _)| *line).chain([lines.len()]);
    for (&(start, heading), end) in sections.iter().zip(ends) {
        let mut rest = &text[offsets[start]..offsets[end]];
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(fitting(rest));
            let text = piece.trim_end();
            if !text.is_empty() {
                chunks.push(Chunk { first_line, last_line: first_line + text.matches('\n').count(), heading, text });
            }
            first_line += piece.matches('\n').count();
        }
    }
    chunks
}

/// How much of `text` the next chunk takes: up to a blank line if it can, else a line's end, else a space.
fn fitting(text: &str) -> usize {
    if text.len() <= LARGEST {
        return text.len();
    }
    let room = &text[..boundary_before(text, LARGEST)];
    let after = |end: &str| room.rfind(end).map(|at| at + end.len());
    let blank = after("\n\n").max(after("\n\r\n")).filter(|at| *at > LARGEST / 2);
    blank.or_else(|| after("\n")).or_else(|| after(" ")).unwrap_or(room.len())
}

fn boundary_before(text: &str, limit: usize) -> usize {
    (0..=limit.min(text.len())).rev().find(|at| text.is_char_boundary(*at)).unwrap_or(0)
}

fn is_body(line: &str) -> bool {
    !line.trim().is_empty() && !is_underline(line)
}

fn is_underline(line: &str) -> bool {
    let line = line.trim_end().as_bytes();
    line.len() >= 3 && b"=-~^".contains(&line[0]) && line.iter().all(|byte| *byte == line[0])
}

/// Markdown's, AsciiDoc's and POD's, and underlined ones.
fn headings<'a>(lines: &[&'a str]) -> Vec<(usize, &'a str)> {
    let (mut found, mut fence) = (Vec::new(), None);
    for (index, line) in lines.iter().enumerate() {
        let follows_text = index > 0 && is_body(lines[index - 1]);
        let mark = ["```", "~~~"].into_iter().find(|mark| line.trim_start().starts_with(mark));
        if fence.is_some() {
            fence = fence.filter(|_| mark != fence);
        } else if is_underline(line) && follows_text && line.trim_end() != "~~~" {
            if (index < 2 || !is_body(lines[index - 2])) && found.last().is_none_or(|(last, _)| *last < index - 1) {
                found.push((index - 1, lines[index - 1].trim()));
            }
        } else if mark.is_some() {
            fence = mark;
        } else if let Some((sign, title)) = line.split_once([' ', '\t']) {
            let is_all = |c| (1..=6).contains(&sign.len()) && sign.chars().all(|it| it == c);
            if is_all('#') || is_all('=') || sign.starts_with("=head") {
                found.push((index, title.trim()));
            }
        }
    }
    found
}

/// Each starts with the comments and attributes above it.
fn definitions<'a>(lines: &[&'a str]) -> Vec<(usize, &'a str)> {
    let is_preamble = |line: &&&str| line.trim_start().starts_with(['#', '/', '*', '@', '[', ';']);
    let start = |index: usize| index - lines[..index].iter().rev().take_while(is_preamble).count();
    let found = lines.iter().enumerate().filter(|(_, line)| is_definition(line));
    found.map(|(index, line)| (start(index), line.trim().trim_end_matches([' ', '{', ':']))).collect()
}

fn is_definition(line: &str) -> bool {
    let code = line.trim_start();
    let indent: usize = line[..line.len() - code.len()].chars().map(|c| if c == '\t' { 4 } else { 1 }).sum();
    if indent > DEEPEST_INDENT || !code.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return false;
    }
    let code = code.trim_end();
    let mut words = code.split([' ', '<', '!', '*']).filter(|word| !word.is_empty() && !word.starts_with("pub("));
    let Some(first) = words.find(|word| !MODIFIERS.contains(word)) else { return false };
    if DEFINERS.contains(&first) {
        return words.next().is_some_and(|name| name.starts_with(|c: char| c.is_alphabetic() || "_('$".contains(c)));
    }
    // As in C and Java, or a constant that holds a function.
    let Some((name, _)) = code.split_once('(') else { return false };
    let is_statement = STATEMENTS.contains(&first.split('(').next().unwrap_or(first));
    match indent {
        _ if is_statement => false,
        0 if code.ends_with("=> {") => true,
        _ if name.contains(['=', '.']) => false,
        _ => code.ends_with('{') || (code.ends_with(')') && name.trim_end().contains(' ')),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn outline(text: &str, is_prose: bool) -> Vec<(usize, usize, &str)> {
        cut(text, is_prose).iter().map(|chunk| (chunk.first_line, chunk.last_line, chunk.heading)).collect()
    }

    #[test]
    fn prose_is_cut_at_headings_outside_code_blocks() {
        let text = "# Book\n\n## One\nText.\n```sh\n# no\n```\n\nTwo\n===\nMore.\r\n";
        assert_eq!(outline(text, true), [(1, 7, "One"), (9, 11, "Two")]);
    }

    #[test]
    fn code_is_cut_above_the_comments_of_definitions() {
        let body = "        work(1);\n".repeat(20);
        for head in ["pub(crate) async fn b() {", "    def b(self):", "static int b(void) {", "func (s *S) b() {"] {
            let text = format!("fn a() {{\n{body}    if (x) {{\n}}\n\n// Why.\n{head}\n{body}");
            assert_eq!(outline(&text, false), [(1, 23, "fn a()"), (25, 46, head.trim_matches([' ', '{', ':']))]);
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded(64))]

        #[test]
        fn nothing_but_blanks_is_lost_and_lines_are_true(
            text in "(# é\n|fn f() \\{\n|// c\n|===\n|```\n|\r?\n|word |€{1,900}){0,40}",
            is_prose: bool,
        ) {
            let (chunks, lines) = (cut(&text, is_prose), text.split_inclusive('\n').collect::<Vec<_>>());
            let ink = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(chunks.iter().map(|chunk| ink(chunk.text)).collect::<String>(), ink(&text));
            for chunk in chunks {
                prop_assert!(chunk.text.len() <= LARGEST);
                prop_assert!(lines[chunk.first_line - 1..chunk.last_line].concat().contains(chunk.text));
            }
        }
    }
}
