//! Mutated settings files.

use std::path::Path;

use super::{Layer, Settings, ini};
use crate::fuzz::fuzz_text;

const FILES: [&str; 2] = [
    "call_wait = 40\n\n[program mcp-fs]\nmount.opt = ro:/opt\nhide.env = **/.env\n; note\n[instance é]\nmount.opt =\n",
    "\u{FEFF}[Global]\r\nuser.ann=-2\r\n# note\r\n[instance notes]\r\nauto-rule.1 = allow *\r\n[client a]\r\ntimeout=5",
];

#[test]
fn a_settings_file_is_read_whole_or_refused_with_its_line() {
    let (file, sections) = (Path::new("f"), [(Layer::Program, "mcp-fs"), (Layer::Instance, "notes")]);
    fuzz_text(&FILES, |text| match Settings::parse(text, file, &sections, &[]) {
        Ok(_) => {
            let longer = ini::append(text, "[instance notes]\ncall_wait = 7\n");
            let (before, after) = (ini::parse(text, file).unwrap(), ini::parse(&longer, file).unwrap());
            assert_eq!(before, after[..after.len() - 1]);
            assert_eq!(Settings::parse(&longer, file, &sections, &[]).unwrap().text("call_wait"), Some("7"));
            true
        }
        Err(fault) => {
            assert!(fault.message().starts_with("f:") && !fault.message().contains(char::is_control), "{fault:?}");
            false
        }
    });
}
