//! Renders a program's tables as `--help`, as a manual page and as Markdown.

use std::fmt::Write;

use super::keys::Key;
use super::options::{Opt, Program};

const HELP_WIDTH: usize = 80;

/// A titled list of terms.
#[derive(Debug, Clone)]
pub struct Topic {
    /// Such as `Options`.
    pub title: &'static str,
    /// In the order shown.
    pub items: Vec<Item>,
}

/// A term and what it means.
#[derive(Debug, Clone)]
pub struct Item {
    /// What a user types.
    pub term: String,
    /// One paragraph.
    pub text: String,
    /// Terms that belong to it, such as a tool's arguments.
    pub parts: Vec<Item>,
}

impl Item {
    /// An item without parts.
    pub fn new(term: impl Into<String>, text: impl Into<String>) -> Self {
        Self { term: term.into(), text: text.into(), parts: Vec::new() }
    }

    fn of_option(opt: &Opt) -> Self {
        let short = opt.short.map_or(String::new(), |letter| format!("-{letter}, "));
        let value = match opt.value {
            None => String::new(),
            Some(name) if opt.value_is_optional => format!("[={name}]"),
            Some(name) => format!(" {name}"),
        };
        let choices =
            if opt.choices.is_empty() { String::new() } else { format!(" One of {}.", opt.choices.join(", ")) };
        Self::new(format!("{short}--{}{value}", opt.long), format!("{}{choices}", opt.help))
    }
}

impl Topic {
    /// The manual's list of these settings.
    pub fn of_settings<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Self {
        Self { title: "Settings", items: keys.into_iter().map(|key| Item::new(key.name, key.help)).collect() }
    }

    /// The items as plain text for a terminal.
    pub fn plain(&self) -> String {
        let mut out = String::new();
        plain_items(&mut out, &self.items, 2);
        out
    }
}

pub(super) struct Page<'a> {
    program: &'a Program,
    topics: Vec<Topic>,
}

impl<'a> Page<'a> {
    pub(super) fn new(program: &'a Program, options: &[Opt]) -> Self {
        let commands = program.all_commands().map(|command| Item {
            parts: command.options.iter().map(Item::of_option).collect(),
            ..Item::new(format!("{} {}", command.name, command.operands).trim_end(), command.help)
        });
        let topics = vec![
            Topic { title: "Commands", items: commands.collect() },
            Topic { title: "Options", items: options.iter().map(Item::of_option).collect() },
        ];
        Self { program, topics }
    }

    /// Adds what is too long for `--help`. Topics with one title become one.
    pub(super) fn with_reference(mut self, topics: Vec<Topic>) -> Self {
        let settings = Topic::of_settings(self.program.settings.iter().copied().flatten());
        let variables = self.program.environment.iter().map(|(name, text)| Item::new(*name, *text));
        for topic in topics.into_iter().chain([settings, Topic { title: "Environment", items: variables.collect() }]) {
            match self.topics.iter_mut().find(|known| known.title == topic.title) {
                Some(known) => known.items.extend(topic.items),
                None => self.topics.push(topic),
            }
        }
        self
    }

    fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.iter().filter(|topic| !topic.items.is_empty())
    }

    fn paragraphs(&self) -> impl Iterator<Item = &str> {
        self.program.description.split("\n\n").filter(|paragraph| !paragraph.is_empty())
    }

    pub(super) fn usage(program: &Program) -> String {
        let line =
            |(index, form)| format!("{} {} {form}\n", if index == 0 { "Usage:" } else { "   or:" }, program.name);
        program.usage.iter().enumerate().map(line).collect()
    }

    pub(super) fn help(&self) -> String {
        let mut out = Self::usage(self.program);
        for paragraph in self.paragraphs() {
            out.push('\n');
            wrap(&mut out, paragraph, 0);
        }
        for topic in self.topics() {
            let _ = write!(out, "\n{}:\n{}", topic.title, topic.plain());
        }
        out
    }

    pub(super) fn man(&self) -> String {
        let (name, version) = (roff(self.program.name), env!("CARGO_PKG_VERSION"));
        let mut out = format!(".TH {} 1 \"\" \"anyevent-mcp {version}\"\n.nh\n.ad l\n", name.to_uppercase());
        let _ = write!(out, ".SH NAME\n{name} \\- {}\n.SH SYNOPSIS\n", roff(self.program.summary));
        for form in self.program.usage {
            let _ = write!(out, "\\fB{name}\\fR {}\n.br\n", roff(form));
        }
        out.push_str(".SH DESCRIPTION\n");
        out.push_str(&self.paragraphs().map(|paragraph| roff(paragraph) + "\n").collect::<Vec<_>>().join(".PP\n"));
        for topic in self.topics() {
            let _ = writeln!(out, ".SH {}", topic.title.to_uppercase());
            roff_items(&mut out, &topic.items);
        }
        out
    }

    pub(super) fn markdown(&self) -> String {
        let name = self.program.name;
        let mut out = format!("<!-- Made by `{name} --generate markdown`. -->\n# {name}\n\n");
        for form in self.program.usage {
            let _ = writeln!(out, "    {name} {form}");
        }
        for paragraph in self.paragraphs() {
            let _ = write!(out, "\n{}\n", markdown(paragraph));
        }
        for topic in self.topics() {
            let _ = write!(out, "\n## {}\n\n", topic.title);
            markdown_items(&mut out, &topic.items, 0);
        }
        out
    }
}

fn plain_items(out: &mut String, items: &[Item], indent: usize) {
    for item in items {
        let _ = writeln!(out, "{:indent$}{}", "", item.term);
        wrap(out, &item.text, indent + 4);
        plain_items(out, &item.parts, indent + 4);
    }
}

fn wrap(out: &mut String, text: &str, indent: usize) {
    let mut words = text.split_whitespace().peekable();
    while let Some(first) = words.next() {
        let mut line = format!("{:indent$}{first}", "");
        while let Some(word) = words.next_if(|word| line.len() + word.len() < HELP_WIDTH) {
            line = line + " " + word;
        }
        let _ = writeln!(out, "{line}");
    }
}

fn roff_items(out: &mut String, items: &[Item]) {
    for item in items {
        let _ = write!(out, ".TP\n\\fB{}\\fR\n{}\n", roff(&item.term), roff(&item.text));
        if !item.parts.is_empty() {
            out.push_str(".RS\n");
            roff_items(out, &item.parts);
            out.push_str(".RE\n");
        }
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn roff(text: &str) -> String {
    let text = one_line(text).replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq").replace('`', "\\(ga");
    if text.starts_with('.') { format!("\\&{text}") } else { text }
}

fn markdown_items(out: &mut String, items: &[Item], indent: usize) {
    for item in items {
        let separator = if item.text.is_empty() { "" } else { ": " };
        let _ = writeln!(out, "{:indent$}- `{}`{separator}{}", "", one_line(&item.term), markdown(&item.text));
        markdown_items(out, &item.parts, indent + 2);
    }
}

/// Backticks keep their meaning; other markup outside them is shown as it is.
fn markdown(text: &str) -> String {
    let plain = |part: &str| part.replace('\\', "\\\\").replace('*', "\\*").replace('<', "\\<");
    let parts = one_line(text);
    let parts =
        parts.split('`').enumerate().map(|(index, part)| if index % 2 == 0 { plain(part) } else { part.into() });
    parts.collect::<Vec<_>>().join("`")
}
