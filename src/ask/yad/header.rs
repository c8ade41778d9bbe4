//! Lays out the text above the fields of a window, as Pango markup.
//!
//! Invariant: the text has a bounded size. What does not fit is announced, and a button shows all of it.

use super::{markup, wrap};
use crate::ask::screen::Screen;
use crate::text::{count, escape};

const COLUMNS: usize = 96;
const FACT_COLUMNS: usize = 78;
const LABEL_COLUMNS: usize = 18;
const PREVIEW_COLUMNS: usize = 100;
const MESSAGE_LINES: usize = 16;
const FACT_LINES: usize = 4;
const PREVIEW_LINES: usize = 14;
/// The preview shrinks to keep the whole text within this.
const USUAL_LINES: usize = 28;
const MAX_FACTS: usize = 24;
const LINE_HEIGHT: usize = 18;
const RED: &str = "#e01b24";
const GREEN: &str = "#26a269";

/// The top of a window.
pub(super) struct Header {
    pub markup: String,
    /// What the buttons below it open.
    pub details: Vec<(String, String)>,
    /// In pixels, roughly.
    pub height: usize,
}

#[derive(Default)]
struct Lines {
    markup: Vec<String>,
    was_cut: bool,
}

impl Header {
    pub fn new(screen: &Screen, problem: Option<&str>) -> Self {
        let mut lines = Lines::default();
        for alarm in screen.warning.as_deref().into_iter().chain(problem) {
            lines.paragraph(&escape::line(alarm), COLUMNS - 16, &format!("weight='bold' foreground='{RED}'"));
        }
        if screen.facts.is_empty() {
            lines.paragraph(&escape::block(screen.message.trim_end()), COLUMNS, "");
        } else {
            lines.paragraph(&escape::block(&screen.message), COLUMNS - 28, "weight='bold' size='large'");
            lines.facts(&screen.facts);
        }
        if let Some((_, detail)) = screen.details.first() {
            lines.preview(detail);
        }
        if let Some(note) = &screen.note {
            lines.paragraph(&escape::line(note), COLUMNS, "style='italic'");
        }
        let whole = lines.was_cut.then(|| ("View full text".into(), screen.summary()));
        Self {
            markup: lines.markup.join("\n"),
            details: whole.into_iter().chain(screen.details.iter().cloned()).collect(),
            height: LINE_HEIGHT * lines.markup.len(),
        }
    }
}

impl Lines {
    fn paragraph(&mut self, text: &str, columns: usize, attributes: &str) {
        let lines = self.fit(text.lines(), columns, MESSAGE_LINES);
        self.markup.extend(lines.iter().map(|line| format!("<span {attributes}>{line}</span>")));
        self.markup.push(String::new());
    }

    fn facts(&mut self, facts: &[(String, Vec<String>)]) {
        let labels: Vec<_> = facts.iter().map(|(label, _)| escape::shortened(label, 2 * LABEL_COLUMNS)).collect();
        let width = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0).min(LABEL_COLUMNS);
        for (label, (_, items)) in labels.iter().zip(facts).take(MAX_FACTS) {
            let items: Vec<_> = items.iter().map(|item| escape::line(item)).collect();
            for (index, line) in self.fit(items.iter().map(String::as_str), FACT_COLUMNS, FACT_LINES).iter().enumerate()
            {
                let label = format!("{:width$}", if index == 0 { label.as_str() } else { "" });
                self.markup
                    .push(format!("<span font_family='monospace' alpha='65%'>{}  </span>{line}", markup(&label)));
            }
        }
        if facts.len() > MAX_FACTS {
            let notice = self.notice(facts.len() - MAX_FACTS);
            self.markup.push(notice);
        }
        self.markup.push(String::new());
    }

    /// The first lines of a detail, coloured if they are a diff.
    fn preview(&mut self, detail: &str) {
        let room = USUAL_LINES.saturating_sub(self.markup.len()).clamp(2, PREVIEW_LINES);
        let is_diff = detail.lines().take(4).any(|line| line.starts_with("@@ "));
        let mut lines = detail.split_terminator('\n');
        for line in lines.by_ref().take(room) {
            let colour = match line.chars().next() {
                Some('+') if is_diff => format!(" foreground='{GREEN}'"),
                Some('-') if is_diff => format!(" foreground='{RED}'"),
                _ => String::new(),
            };
            let shown =
                escape::block(&line.chars().take(2 * PREVIEW_COLUMNS).collect::<String>()).replace('\t', "    ");
            let fitting = wrap(&shown, PREVIEW_COLUMNS);
            let more = if fitting.len() > 1 || line.chars().nth(2 * PREVIEW_COLUMNS).is_some() { "[…]" } else { "" };
            self.markup.push(format!("<small><tt>│ <span{colour}>{}</span>{more}</tt></small>", markup(fitting[0])));
        }
        match lines.count() {
            0 => {}
            more => self
                .markup
                .push(format!("<small><tt>│ </tt><i>{} not shown here</i></small>", count(more, "more line"))),
        }
        self.markup.push(String::new());
    }

    /// Escaped lines as markup, at most `most` of them and a notice.
    fn fit<'a>(&mut self, lines: impl Iterator<Item = &'a str>, columns: usize, most: usize) -> Vec<String> {
        let wrapped: Vec<_> = lines.flat_map(|line| wrap(line, columns)).collect();
        let kept = if wrapped.len() > most + 1 { most } else { wrapped.len() };
        let notice = (kept < wrapped.len()).then(|| self.notice(wrapped.len() - kept));
        wrapped[..kept].iter().map(|line| markup(line)).chain(notice).collect()
    }

    fn notice(&mut self, hidden: usize) -> String {
        self.was_cut = true;
        format!("<span weight='bold' foreground='{RED}'>{} under “View full text”</span>", count(hidden, "more line"))
    }
}
