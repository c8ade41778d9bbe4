//! Shows a rule file as a list, in which the owner deletes and moves rules.
//!
//! Invariant: a change applies only to the text that the owner saw.

use crate::ask::{Interface, Terminal, yad};
use crate::config::{ini, store};
use crate::error::Result;
use crate::policy::Matcher;
use crate::policy::edit::{self, Change};
use crate::sys::clock;
use crate::text::{count, escape};
use std::path::Path;

/// The headings of the list.
pub const COLUMNS: [&str; 5] = ["Decision", "Action", "Scope", "Grants", "Lasts"];

/// What the owner asked for. Rules are counted from 0.
enum Wish {
    Up(usize),
    Down(usize),
    Delete(usize),
    Unclear,
    Leave,
}

/// Lists the rules of `file` until the owner is done deleting and moving them.
pub fn manage(file: &Path, interface: &mut Interface) -> Result<()> {
    let mut remark = String::new();
    loop {
        let seen = store::read(file)?;
        let rows: Vec<_> = ini::parse(&seen, file)?.iter().map(row).collect();
        let heading = format!("{} in {}. The first that matches decides.", count(rows.len(), "rule"), file.display());
        let text = format!("{heading}\n{remark}");
        let wish = interface.step(|| in_window(&text, &rows), |terminal| in_terminal(terminal, &text, &rows))?;
        let change = match wish {
            Wish::Leave => return Ok(()),
            Wish::Delete(index) if index < rows.len() => Ok(Change::Delete(index)),
            Wish::Up(index) if (1..rows.len()).contains(&index) => Ok(Change::SwapWithNext(index - 1)),
            Wish::Down(index) if index + 1 < rows.len() => Ok(Change::SwapWithNext(index)),
            Wish::Up(index) | Wish::Down(index) if index < rows.len() => Err("That rule cannot move any further."),
            _ => Err("Choose one of the rules, and what to do with it."),
        };
        remark = match change {
            Ok(change) if !edit::apply(file, &seen, change)? => {
                "Nothing was done, because the file had changed. This is how it stands now.".into()
            }
            Ok(Change::Delete(index)) => format!("Deleted: {}", rows[index].join(" ").replace('\n', ", ")),
            Ok(Change::SwapWithNext(index)) => format!("Exchanged rules {} and {}.", index + 1, index + 2),
            Err(remark) => remark.into(),
        };
    }
}

fn in_window(text: &str, rows: &[Vec<String>]) -> Result<Wish> {
    let buttons = ["Move _up", "Move do_wn", "_Delete", "_Close"];
    Ok(match yad::pick(("MCP permission rules", text), &COLUMNS, rows, &buttons)? {
        None | Some((3, _)) => Wish::Leave,
        Some((button, Some(row))) => [Wish::Up, Wish::Down, Wish::Delete][button](row),
        Some((_, None)) => Wish::Unclear,
    })
}

fn in_terminal(terminal: &mut Terminal, text: &str, rows: &[Vec<String>]) -> Result<Wish> {
    let mut list = String::from("\n");
    for (number, row) in (1..).zip(rows) {
        list += &format!("{number:>3}) {} {}\n", row[0], row[1]);
        let cells = COLUMNS.iter().zip(row).skip(2).filter(|(_, cell)| !cell.is_empty());
        list.extend(cells.map(|(title, cell)| format!("       {title}: {}\n", cell.replace('\n', "; "))));
    }
    terminal.say(&format!("{list}{}\n", escape::block(text.trim_end())))?;
    let Some(line) = terminal.ask("[u N] move up   [d N] move down   [x N] delete   [q] quit > ")? else {
        return Ok(Wish::Leave);
    };
    let (verb, number) = line.trim().split_at_checked(1).unwrap_or_default();
    Ok(match (verb, number.trim().parse::<usize>().ok().and_then(|number| number.checked_sub(1))) {
        ("q", _) => Wish::Leave,
        ("u", Some(index)) => Wish::Up(index),
        ("d", Some(index)) => Wish::Down(index),
        ("x", Some(index)) => Wish::Delete(index),
        _ => Wish::Unclear,
    })
}

/// One escaped cell for each of [`COLUMNS`]. It needs no valid rule, so that an invalid one can be deleted.
pub fn row(section: &ini::Section) -> Vec<String> {
    let mut cells = ["", "", "", "", "indefinitely"].map(String::from);
    let mut scope = Vec::new();
    for entry in &section.entries {
        let value = escape::shortened(entry.value, 300);
        let tested = escape::shortened(&Matcher::in_words(entry.value), 300);
        match entry.key.to_ascii_lowercase().as_str() {
            "decision" => cells[0] = value,
            "action" => cells[1] = tested,
            "sandbox-grants" => cells[3] = value.replace(',', "\n"),
            "expires" => cells[4] = value.parse().map_or(value, time_left),
            key => match key.strip_prefix("match.") {
                Some(name) => scope.push(format!("{}: {tested}", escape::line(name))),
                None => scope.push(format!("{}: {value}", escape::line(key))),
            },
        }
    }
    cells[2] = scope.join("\n");
    cells.into()
}

/// How long it is until the Unix second `end`, in words.
pub fn time_left(end: u64) -> String {
    match end.saturating_sub(clock::now().as_secs()).div_ceil(60) as usize {
        0 => "expired".into(),
        minutes @ ..120 => count(minutes, "minute"),
        minutes @ ..2880 => count(minutes.div_ceil(60), "hour"),
        minutes => count(minutes / 1440, "day"),
    }
}
