//! Makes text that someone else chose safe to show.
//!
//! Invariant: nothing in the output moves a cursor, changes direction or takes no room.

use std::fmt::Write;

/// A longer run of blanks could push the rest of a line out of sight.
const LONGEST_BLANK_RUN: usize = 40;

/// Escapes `text` for display on one line.
pub fn line(text: &str) -> String {
    escape(text, false)
}

/// Escapes `text` for display on several lines: line feeds and tabs stay.
pub fn block(text: &str) -> String {
    escape(text, true)
}

/// `text` as one word for a POSIX shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "@%+:,./_-".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Escapes `text` for one line and keeps `max_chars` of it, saying how much was left out.
pub fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((cut, _)) => format!("{}[{} more bytes]", line(&text[..cut]), text.len() - cut),
        None => line(text),
    }
}

fn escape(text: &str, keep_layout: bool) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let mut used = c.len_utf8();
        if c == ' ' || (c == '\t' && keep_layout) {
            let blanks = &rest[..rest.find(|c| c != ' ' && (c != '\t' || !keep_layout)).unwrap_or(rest.len())];
            used = blanks.len();
            if blanks.bytes().map(|blank| if blank == b'\t' { 4 } else { 1 }).sum::<usize>() > LONGEST_BLANK_RUN {
                let _ = write!(shown, " [{used} blanks] ");
            } else {
                shown.push_str(blanks);
            }
        } else if is_invisible(c) && !(c == '\n' && keep_layout) {
            let _ = write!(shown, "\\u{{{:X}}}", u32::from(c));
        } else {
            shown.push(c);
        }
        rest = &rest[used..];
    }
    shown
}

/// Controls, unusual blanks, and Unicode's default-ignorable code points, which include the direction marks.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || c.is_whitespace()
        || matches!(c,
            '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{115F}' | '\u{1160}' | '\u{17B4}' | '\u{17B5}'
            | '\u{180B}'..='\u{180F}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}'
            | '\u{2800}' | '\u{3164}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}' | '\u{FFA0}' | '\u{FFF0}'..='\u{FFFB}'
            | '\u{1BCA0}'..='\u{1BCA3}' | '\u{1D173}'..='\u{1D17A}' | '\u{E0000}'..='\u{E0FFF}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_hides_or_moves_text_becomes_visible() {
        assert_eq!(line("a\x1b[2J\r\n\u{202E}\u{200B}é"), r"a\u{1B}[2J\u{D}\u{A}\u{202E}\u{200B}é");
        assert_eq!(block("a\n\tb\r"), "a\n\tb\\u{D}");
        assert_eq!(line(&format!("ls{}; rm", " ".repeat(300))), "ls [300 blanks] ; rm");
        assert_eq!(shortened("abcdef", 2), "ab[4 more bytes]");
    }
}
