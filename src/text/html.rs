//! Turns HTML into text for reading: unwrapped lines, Markdown's headings and lists, and link targets in parentheses.
//!
//! Invariant: one pass over the tokens and no tree, so time and memory follow the size however the tags nest.

use html5gum::{DefaultEmitter, StartTag, State, Token, Tokenizer};

/// Deeper lists are not indented further.
const MAX_INDENT: usize = 8;

/// The readable text of a document or a fragment, which may be broken or cut off.
pub fn to_text(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut page, mut tokens) = (Page::default(), Tokenizer::new_with_emitter(html, emitter));
    while let Some(Ok(token)) = tokens.next() {
        match token {
            Token::StartTag(tag) => {
                // In SVG and XHTML, `<title/>` is whole. The tokenizer would take the rest of the page for its text.
                if tag.self_closing {
                    tokens.set_state(State::Data);
                }
                page.open(&tag);
            }
            Token::EndTag(tag) => page.close(&tag.name),
            Token::String(text) if page.unseen.is_none() => page.write(&String::from_utf8_lossy(&text.value)),
            _ => {}
        }
    }
    page.end_link();
    page.text.truncate(page.text.trim_end().len());
    if !page.text.is_empty() {
        page.text.push('\n');
    }
    page.text
}

/// What separates the next text from the last. The widest one that was asked for wins.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Cell,
    Line,
    Paragraph,
}

#[derive(Default)]
struct Page {
    text: String,
    gap: Gap,
    /// Goes before the next text, such as a bullet.
    marker: String,
    /// For each open list, the last number if it is numbered.
    lists: Vec<Option<u64>>,
    /// The open link's target, and where its text starts.
    link: Option<(String, usize)>,
    /// The open element whose content is not for reading, and how many of its kind are open.
    unseen: Option<(Vec<u8>, usize)>,
    preformatted: usize,
    /// The row has text, so an empty cell in it must keep its place.
    row_has_text: bool,
}

impl Page {
    fn open(&mut self, tag: &StartTag<()>) {
        let name = tag.name.as_slice();
        let attribute = |key: &str| tag.attributes.get(key.as_bytes()).map(|it| String::from_utf8_lossy(&it.value));
        if let Some((unseen, depth)) = &mut self.unseen {
            *depth += usize::from(unseen == name && !tag.self_closing);
            return;
        }
        match name {
            b"script" | b"style" | b"template" | b"svg" | b"iframe" | b"noscript" | b"noembed" | b"noframes" => {
                self.unseen = (!tag.self_closing).then(|| (name.into(), 1));
            }
            b"a" => {
                self.end_link();
                let leads_away = |to: &String| !(to.is_empty() || to.starts_with('#') || is_inline(to));
                let target = attribute("href").map(|to| to.trim().replace(['\n', '\r', '\t'], ""));
                self.link = target.filter(leads_away).map(|to| (to, self.text.len()));
            }
            b"img" => {
                if let Some(words) = attribute("alt").filter(|words| !words.trim().is_empty()) {
                    self.write(&format!("[{}]", words.trim()));
                }
            }
            b"br" if self.preformatted > 0 => self.text.push('\n'),
            b"br" if self.gap == Gap::Line => self.gap = Gap::Paragraph,
            b"ul" | b"menu" => self.lists.push(None),
            b"ol" => {
                let start = attribute("start").and_then(|start| start.parse::<u32>().ok()).unwrap_or(1);
                self.lists.push(Some(start.saturating_sub(1).into()));
            }
            b"li" => {
                self.marker = "  ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENT));
                self.marker += &match self.lists.last_mut() {
                    Some(Some(number)) => {
                        *number += 1;
                        format!("{number}. ")
                    }
                    _ => "- ".into(),
                };
            }
            [b'h', level @ b'1'..=b'6'] => self.marker = "#".repeat(usize::from(level - b'0')) + " ",
            b"tr" => self.row_has_text = false,
            b"td" | b"th" if self.gap == Gap::Cell && self.row_has_text => self.text.push_str(" |"),
            b"td" | b"th" => self.gap = self.gap.max(Gap::Cell),
            b"sup" => self.write("^"),
            b"pre" => self.preformatted += 1,
            _ => {}
        }
        self.gap = self.gap.max(gap_around(name));
    }

    fn close(&mut self, name: &[u8]) {
        if let Some((unseen, depth)) = &mut self.unseen {
            *depth -= usize::from(unseen == name);
            self.unseen.take_if(|(_, depth)| *depth == 0);
            return;
        }
        match name {
            b"a" => self.end_link(),
            b"ul" | b"ol" | b"menu" => drop(self.lists.pop()),
            b"li" | [b'h', b'1'..=b'6'] => self.marker.clear(),
            b"pre" => self.preformatted = self.preformatted.saturating_sub(1),
            _ => {}
        }
        self.gap = self.gap.max(gap_around(name));
    }

    fn end_link(&mut self) {
        let Some((target, start)) = self.link.take() else { return };
        let words = self.text[start..].trim();
        if !words.is_empty() && words != target.strip_prefix("mailto:").unwrap_or(&target) {
            self.text += &format!(" ({target})");
        }
    }

    fn write(&mut self, text: &str) {
        if self.preformatted > 0 {
            return self.put(if self.gap >= Gap::Line { text.trim_start_matches('\n') } else { text });
        }
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.gap = self.gap.max(Gap::Space);
            }
            self.put(word);
        }
    }

    fn put(&mut self, word: &str) {
        if word.is_empty() {
            return;
        }
        let gap = std::mem::take(&mut self.gap);
        if !self.text.is_empty() {
            self.text += ["", " ", " | ", "\n", "\n\n"][gap as usize];
        }
        self.text += &std::mem::take(&mut self.marker);
        self.text += word;
        self.row_has_text = true;
    }
}

fn is_inline(target: &str) -> bool {
    let scheme = target.split_once(':').map_or("", |(scheme, _)| scheme);
    scheme.eq_ignore_ascii_case("javascript") || scheme.eq_ignore_ascii_case("data")
}

fn gap_around(element: &[u8]) -> Gap {
    match element {
        b"p" | b"title" | b"pre" | b"table" | b"blockquote" | b"hr" | b"figure" | [b'h', b'1'..=b'6'] => Gap::Paragraph,
        b"address" | b"article" | b"aside" | b"br" | b"caption" | b"center" | b"dd" | b"details" | b"div" | b"dl"
        | b"dt" | b"fieldset" | b"figcaption" | b"footer" | b"form" | b"header" | b"legend" | b"li" | b"main"
        | b"menu" | b"nav" | b"ol" | b"section" | b"summary" | b"textarea" | b"tr" | b"ul" => Gap::Line,
        b"button" | b"label" | b"option" | b"input" => Gap::Space,
        _ => Gap::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_survives_and_machinery_does_not() {
        for (html, text) in [
            ("<title>T &amp; U</title><style>p{}</style><h2>Head</h2>a\n  <b>b</b>c", "T & U\n\n## Head\n\na bc\n"),
            ("<script>if (a<b) x('<p>')</script><!-- no --><svg><svg></svg>no</svg>yes", "yes\n"),
            ("<svg><title/><style/></svg>a<script src='s'/><svg/><p>b", "a\n\nb\n"),
            ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n  - b\n4. c\n"),
            ("<table><tr><th>a<th>b<th>c<tr><td>1<td><td>3</table>", "a | b | c\n1 | | 3\n"),
            ("<a href='/x?a&amp;b'>go</a> <a href='#t'>up</a> <a href=u>u</a>", "go (/x?a&b) up u\n"),
            ("a<br>b<br><br>c<pre>\n x\n  y</pre><img alt=Cat>10<sup>3</sup>", "a\nb\n\nc\n\n x\n  y\n\n[Cat]10^3\n"),
            ("<p>cut <a href=/x>sho", "cut sho (/x)\n"),
        ] {
            assert_eq!(to_text(html), text, "{html}");
        }
    }

    #[test]
    fn depth_costs_nothing() {
        let text = to_text(&("<div><ul><li><table><b>".repeat(20_000) + "deep"));
        assert_eq!(text.trim(), "- deep");
    }
}
