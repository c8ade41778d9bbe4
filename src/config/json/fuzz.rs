//! Mutated JSON with comments.

use std::path::Path;

use serde_json::json;

use super::Document;
use crate::fuzz::fuzz_text;

const FILES: [&str; 4] = [
    "\u{FEFF}// é\r\n{\r\n\t\"s\": { /* a */\r\n\t\t\"o\": [1, \"//\\\"\",], // b\r\n\t},\r\n}\r\n",
    "{\n  \"s\": {\n    \"n\": { // a\n      \"c\": /* b */ null\n    }\n  }\n}\n",
    r#"{"t":1e3,"s":{}}"#,
    "/* a */ // b",
];

#[test]
fn an_edit_is_refused_or_changes_one_member() {
    let (file, entry) = (Path::new("f"), json!({"a": ["b"]}));
    fuzz_text(&FILES, |text| {
        let Ok(old) = Document::parse(text, file) else { return false };
        if let Err(fault) = old.unambiguous() {
            assert!(fault.message().contains("given twice"), "{fault}");
        }
        let (Ok(mut expected), Ok(edited)) = (old.get(&[]), old.with(&["s", "n"], &entry)) else { return false };
        expected["s"]["n"] = entry.clone();
        let new = Document::parse(&edited, file).unwrap_or_else(|fault| panic!("{fault} in {edited:?}"));
        assert_eq!(new.get(&[]), Ok(expected), "{edited:?}");
        assert!(new.extras().all(|(extra, _)| old.extras().any(|(earlier, _)| earlier == extra)), "{edited:?}");
        true
    });
}
