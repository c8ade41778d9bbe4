//! Offers an existing name for one that does not exist.
//!
//! Invariant: nothing hidden or denied is offered.

use super::Location;
use super::location::spell;
use super::place::Place;
use crate::sys::fs;
use crate::text::names;
use nix::fcntl::OFlag;
use std::path::Path;

const MOST_NAMES_COMPARED: usize = 2000;

/// The end of the error for a `place` that is missing, or lies in something missing.
pub fn advice(place: &Place) -> Option<String> {
    let open_parent = |path: &'_ Path| fs::directory_handle(path.parent()?).ok();
    let (missing, parent) = place.real.ancestors().find_map(|path| Some((path, open_parent(path)?)))?;
    let wanted = spell(missing.file_name()?);
    let entries = fs::entries(fs::open_in(parent, ".".as_ref(), OFlag::O_DIRECTORY).ok()?).ok()?;
    let visible = entries.iter().filter(|(name, _)| !place.scope.withholds(&missing.with_file_name(name)));
    let present: Vec<_> = visible.map(|(name, _)| spell(name)).filter(|name| *name != wanted).collect();
    let shape = outline(&wanted);
    let of_like_length = present.iter().filter(|name| name.len().abs_diff(wanted.len()) <= 2 + wanted.len() / 3);
    let found = match present.iter().find(|name| outline(name) == shape) {
        Some(twin) => twin,
        None => names::nearest(&wanted, of_like_length.take(MOST_NAMES_COMPARED).map(|name| &**name))?,
    };
    let path = missing.with_file_name(&Location::parse(found).0);
    let spelling = if found.is_ascii() { String::new() } else { format!(" (spelt {})", found.escape_default()) };
    Some(format!("; did you mean {}{spelling}?", place.scope.show(&path)))
}

/// What is left of a name when case, the kind of blank and the make-up of accented letters do not count.
fn outline(name: &str) -> String {
    let mut outline = String::new();
    for c in name.chars().flat_map(char::to_lowercase) {
        let is_combining_accent = matches!(c, '\u{300}'..='\u{36F}');
        if is_combining_accent {
            outline.pop();
        }
        let is_accented = is_combining_accent || matches!(c, '\u{C0}'..='\u{24F}' | '\u{1E00}'..='\u{1EFF}');
        outline.push(if is_accented {
            '/'
        } else if c.is_whitespace() {
            ' '
        } else {
            c
        });
    }
    outline
}
