//! What `--json` prints.

use crate::text::escape;

/// Compact JSON as a line with the same meaning that is safe on a terminal too.
pub fn json_line(json: impl ToString) -> String {
    let mut line = String::new();
    for c in json.to_string().chars() {
        let is_plain = c == ' ' || c.is_ascii_graphic() || escape::line(c.encode_utf8(&mut [0; 4])).starts_with(c);
        match is_plain {
            true => line.push(c),
            false => line.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\u{unit:04x}"))),
        }
    }
    line + "\n"
}
