//! Mutated ranges, and mutated streams from an editor.

use serde_json::Value;

use super::range::Range;
use super::stream::Messages;
use crate::fuzz::{Trickle, fuzz, fuzz_text};

#[test]
fn a_range_is_refused_or_holds_only_addresses() {
    fuzz_text(&["%", "1,$-2", r".;/a\/é/+3", r" ?b\??-- , +", "12"], |text| {
        let Ok(range) = Range::parse(text) else { return false };
        let sent = range.on_wire(true);
        for address in [&sent["start"], &sent["end"]].into_iter().filter(|address| !address.is_null()) {
            assert!(i32::try_from(address["offset"].as_i64().unwrap()).is_ok());
            match &address["base"] {
                Value::String(search) if search.starts_with(['/', '?']) => assert!(search.len() > 1),
                base => assert!(base == "." || base == "$" || i32::try_from(base.as_u64().unwrap()).is_ok()),
            }
        }
        let is_of_an_address = |c: char| c.is_whitespace() || "0123456789%.$+-,;".contains(c);
        assert!(text.contains(['/', '?']) || text.chars().all(is_of_an_address));
        true
    });
}

#[test]
fn a_stream_gives_the_arrays_that_a_json_parser_finds() {
    let streams = [r#"[0,["reply",1,true,{"a":"]\"\\","b":[-1.5e3,null]}]] [1,["é"]]"#, "[]\r\n[[false]]\n"];
    fuzz(&streams, |stream| {
        let mut messages = Messages::new(Trickle(stream, 3));
        let read: Vec<_> = std::iter::from_fn(|| messages.read().ok()).collect();
        let text = String::from_utf8_lossy(stream);
        let values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
        assert_eq!(read, Vec::from_iter(values.map_while(|value| value.ok().filter(Value::is_array))));
        read.len() > 1
    });
}
