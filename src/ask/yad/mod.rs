//! Shows screens as YAD windows.
//!
//! Invariant: every window is our own child and ends with us, and no text that we show becomes part of a command.

mod fields;
mod header;

use super::form::Content;
use super::screen::{self, Front, Pressed, Screen};
use crate::error::{Context, Result};
use crate::sys::cancel::Cancel;
use crate::sys::spawn::{self, Child, Orphan, Waited};
use crate::text::escape;
use fields::Rows;
use header::Header;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// Separates values in YAD's output, and items within a value. Escaped text holds neither.
const VALUE_END: char = '\x1e';
const ITEM_END: char = '\x1f';

/// YAD's exit status for a window that was closed.
const CLOSED: i32 = 252;

/// What a button that opens a detail prints, before the detail's number.
const VIEW: &str = "view-detail-";

const WIDTH: usize = 760;

/// A taller window scrolls its fields, to fit a small laptop.
const MAX_HEIGHT: usize = 760;
const LEAST_TO_SCROLL: usize = 100;

/// The graphical front end.
pub struct Yad;

impl Front for Yad {
    fn show(&mut self, screen: &Screen) -> Result<Option<Pressed>> {
        let mut rows = Rows::new(&screen.fields);
        let mut problem = None;
        loop {
            let Some((index, printed)) = show_once(screen, &rows, problem.as_deref())? else { return Ok(None) };
            let button = screen.buttons[index];
            if !button.submits {
                return Ok(Some(Pressed { button: button.id, content: Content::new() }));
            }
            rows.take_values(&printed)?;
            match rows.content() {
                Ok(content) => return Ok(Some(Pressed { button: button.id, content })),
                Err(error) => problem = Some(error.to_string()),
            }
        }
    }
}

/// Returns the index of the button that was pressed, and the values of `rows`.
fn show_once(screen: &Screen, rows: &Rows, problem: Option<&str>) -> Result<Option<(usize, Vec<String>)>> {
    let header = Header::new(screen, problem);
    let mut window = Window::new(&screen.title);
    window.option("text", &unescaped_later(&header.markup));
    let mut values = String::new();
    for (number, (label, detail)) in header.details.iter().enumerate() {
        let label = unescaped_later(&without_mnemonic(&markup(&escape::shortened(label, 60))));
        window.option("field", &format!("{label}…  <small>({})</small>:FBTN", screen::size(detail)));
        values += &format!("echo {VIEW}{number}\n");
    }
    for row in rows.iter() {
        window.option("field", &row.declaration);
        values += &input_line(&row.value);
    }
    if !values.is_empty() {
        window.command.args(["--form", "--num-output", "--date-format=%Y-%m-%d"]);
        let first_input = rows.iter().position(|row| row.takes_input()).unwrap_or(0);
        window.option("focus-field", &(header.details.len() + first_input + 1).to_string());
    }
    let height = header.height + 40 * header.details.len() + rows.height() + 80;
    if (height > MAX_HEIGHT && rows.height() > LEAST_TO_SCROLL) || rows.has_text_area() {
        window.command.arg("--scroll");
        window.option("height", &height.min(MAX_HEIGHT).to_string());
    }
    // Enter gives status 0, and YAD prints the values only with an even one.
    let status = |index: usize| if screen.buttons[index].id == screen.default { 0 } else { 2 * index as i32 + 2 };
    for (index, button) in screen.buttons.iter().enumerate() {
        window.button(button.label, status(index));
    }
    let Some((code, printed)) = window.run(&values, &header.details)? else { return Ok(None) };
    let index = (0..screen.buttons.len()).find(|&index| status(index) == code).ok_or_else(|| failure(code))?;
    Ok(Some((index, printed.split(VALUE_END).skip(header.details.len()).map(String::from).collect())))
}

/// Shows a table, in which one row can be selected. Returns the indexes of the button and of that row.
pub(super) fn pick(
    (title, text): (&str, &str),
    columns: &[&str],
    rows: &[Vec<String>],
    buttons: &[&str],
) -> Result<Option<(usize, Option<usize>)>> {
    let mut window = Window::new(title);
    window.command.args(["--list", "--no-markup", "--no-click", "--print-column=1", "--width=1000", "--height=480"]);
    window.option("text", &unescaped_later(&escape::block(text)));
    window.option("column", "#:NUM");
    columns.iter().for_each(|column| window.option("column", column));
    for (index, label) in (0..).zip(buttons) {
        window.button(label, 2 * index + 2);
    }
    let line = |(number, row): (usize, &Vec<String>)| {
        format!("{number}\n{}", row.iter().map(|cell| input_line(&escape::block(cell))).collect::<String>())
    };
    let cells: String = (1..).zip(rows).map(line).collect();
    loop {
        let Some((code, printed)) = window.copy().run(&cells, &[])? else { return Ok(None) };
        let row =
            printed.split(VALUE_END).next().and_then(|number| number.trim().parse::<usize>().ok()?.checked_sub(1));
        match (0..buttons.len()).find(|&index| code == 2 * index as i32 + 2) {
            Some(button) => return Ok(Some((button, row.filter(|&row| row < rows.len())))),
            // A double click on a row closes the window with this status.
            None if code == 0 => {}
            None => return Err(failure(code)),
        }
    }
}

/// The command line of one window.
struct Window {
    command: Command,
}

impl Window {
    fn new(title: &str) -> Self {
        let mut window = Self { command: Command::new("yad") };
        window.command.args(["--center", "--on-top", "--borders=14", "--window-icon=dialog-question"]);
        window.option("title", &escape::shortened(title, 200));
        window.option("width", &WIDTH.to_string());
        window.option("separator", &VALUE_END.to_string());
        window.option("item-separator", &ITEM_END.to_string());
        window
    }

    fn copy(&self) -> Self {
        let mut command = Command::new("yad");
        command.args(self.command.get_args());
        Self { command }
    }

    fn option(&mut self, name: &str, value: &str) {
        self.command.arg(format!("--{name}={value}"));
    }

    fn button(&mut self, label: &str, status: i32) {
        self.option("button", &format!("{label}:{status}"));
    }

    fn start(mut self, input: &str, output: Stdio) -> Result<Child> {
        // The user's YAD_OPTIONS could change what a status means. CHARSET keeps GLib from refusing our
        // arguments when a client has stripped the locale from the environment.
        self.command.env_remove("YAD_OPTIONS").env("CHARSET", "UTF-8");
        // A scroll bar that hides would hide that there are more fields.
        self.command.env("GTK_OVERLAY_SCROLLING", "0");
        let input = spawn::memory_file(input.as_bytes()).context(|| "cannot prepare YAD's input")?;
        self.command.stdin(input).stdout(output).stderr(Stdio::null());
        spawn::spawn(self.command, Orphan::Killed).context(|| "YAD cannot start")
    }

    /// Shows the window with `values` in it. Returns its status and output, unless it was closed.
    fn run(mut self, values: &str, details: &[(String, String)]) -> Result<Option<(i32, String)>> {
        if !values.is_empty() {
            self.option("rest", "/dev/stdin");
        }
        let mut yad = self.start(values, Stdio::piped())?;
        let mut viewers: Vec<Option<Child>> = details.iter().map(|_| None).collect();
        let mut printed = String::new();
        for line in BufReader::new(yad.stdout.take().expect("piped above")).lines() {
            let line = line.context(|| "cannot read YAD's answer")?;
            match line
                .strip_prefix(VIEW)
                .and_then(|number| number.parse().ok())
                .filter(|&at: &usize| at < details.len())
            {
                Some(at) => viewers[at] = Some(view(&details[at])?),
                None => printed += &(line + "\n"),
            }
        }
        match yad.wait(None, &Cancel::default()).context(|| "cannot wait for YAD")? {
            Waited::Exited(status) => match status.code() {
                Some(CLOSED) => Ok(None),
                Some(code) => Ok(Some((code, printed))),
                None => bail!("YAD ended with {status}"),
            },
            Waited::TimedOut | Waited::Cancelled => unreachable!("the wait has no limit"),
        }
    }
}

fn view((label, detail): &(String, String)) -> Result<Child> {
    let mut window = Window::new(label);
    window.command.args(["--text-info", "--filename=/dev/stdin", "--fontname=monospace", "--wrap", "--margins=6"]);
    window.command.args(["--width=900", "--height=600"]);
    window.button("_Close", 0);
    window.start(&escape::block(&screen::bounded(detail)), Stdio::null())
}

fn failure(status: i32) -> crate::error::Error {
    match status {
        1 => error!("YAD cannot open a display"),
        _ => error!("YAD failed with status {status}"),
    }
}

/// Protects backslashes from YAD, which reads them as in C almost everywhere.
fn unescaped_later(text: &str) -> String {
    text.replace('\\', r"\\")
}

fn input_line(value: &str) -> String {
    unescaped_later(value).replace('\n', r"\n").replace('\r', r"\r").replace('\0', "") + "\n"
}

/// Escaped text as Pango markup.
fn markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// An underscore in a label marks a shortcut, and GTK 3 does not honour a doubled one. An underlined blank looks the same.
fn without_mnemonic(markup: &str) -> String {
    markup.replace('_', "<u>\u{A0}\u{A0}</u>")
}

/// Breaks an escaped line into lines that fit `columns`, at a blank where there is one. GTK would rather widen
/// the window past the screen than break a long word.
fn wrap(line: &str, columns: usize) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut rest = line;
    loop {
        let mut used = 0;
        let overflows = |&(_, c): &(usize, char)| {
            used += match c {
                '\u{1100}'.. | '\t' => 8,
                'm' | 'w' | 'M' | 'W' | '@' | '%' => 7,
                _ if c.is_uppercase() => 5,
                _ => 4,
            };
            used > 4 * columns
        };
        let Some((limit, _)) = rest.char_indices().find(overflows) else { break };
        let cut = rest[..limit].rfind(' ').filter(|&blank| blank > limit / 2).map_or(limit, |blank| blank + 1);
        lines.push(&rest[..cut]);
        rest = &rest[cut..];
    }
    lines.push(rest);
    lines
}

#[cfg(test)]
mod tests {
    use super::wrap;

    #[test]
    fn wrapping_loses_nothing() {
        assert_eq!(wrap("the last one", 10), ["the last ", "one"]);
        assert_eq!(wrap("abcdefghij", 4), ["abcd", "efgh", "ij"]);
        assert_eq!(wrap("請求書", 4), ["請求", "書"]);
        assert_eq!(wrap("", 4), [""]);
    }
}
