//! Mutated filters, responses, headers and bodies.

use std::io::BufReader;

use super::filter::Filter;
use super::mime::{Headers, Part, Transfer, envelope};
use super::wire::{Item, Reader, Response, uids, utf7};
use crate::fuzz::{Trickle, fuzz, fuzz_text, fuzz_times};

const FILTERS: [&str; 3] = [
    r#"{"from":"a \"b\" \\","subject":"é\r\n","since":"2024-02-29","larger":5,"seen":false}"#,
    r#"{"any":[{"keyword":"$Junk"},{"not":{"body":"(a"}},{"header":{"X-A":"{1}"}}]}"#,
    r#"{"all":[{"sent_on":"1-Nov-2026","text":"a"},{"to":null,"new":true}]}"#,
];

const RESPONSES: [&str; 4] = [
    "* 1 FETCH (UID 7 BODY[HEADER.FIELDS (A B)]<0> {4}\r\na)\r\n FLAGS (\\Seen))\r\na1 OK [COPYUID 1 3:5,9 1:4] done\r\n",
    "* LIST (\\Trash) \"/\" \"B&APw-ro &- \\\"Co\"\r\n+ go\r\n* ESEARCH (TAG \"a1\") UID ALL 1:3,7\r\n",
    "* ((\"d\" \"=?utf-8?q?=C3=A9_a?= =?utf-8?B?w6k=?=\" ((\"A\" NIL \"a\" \"b.test\")) NIL NIL \
     ((NIL NIL \"g\" NIL)(NIL NIL NIL NIL)) NIL NIL NIL \"<1@a>\"))\r\n",
    "* (((\"text\" \"html\" (\"charset\" \"utf-7\") NIL NIL \"base64\" 8 1)(\"message\" \"rfc822\" NIL NIL NIL \"7bit\" 9 \
     (NIL) (\"text\" \"plain\" NIL NIL NIL \"8bit\" 1 1) 2 NIL (\"attachment\" (\"filename*0*\" \"utf-8''%C3\" \
     \"filename*1*\" \"%A9\"))) \"alternative\" (\"boundary\" \"b\")))\r\n",
];

/// The responses, and whether they took all of the input.
fn responses(input: &[u8], step: usize) -> (Vec<Response>, bool) {
    let mut input = BufReader::new(Trickle(input, step));
    let (mut reader, mut responses) = (Reader::new(&mut input), Vec::new());
    loop {
        match reader.response() {
            Ok(response) => responses.push(response),
            Err(end) => return (responses, end.kind() == std::io::ErrorKind::UnexpectedEof),
        }
    }
}

#[test]
fn a_filter_is_refused_or_becomes_one_well_formed_command() {
    fuzz_text(&FILTERS, |text| {
        let Ok(Ok(filter)) = serde_json::from_str(text).map(Filter::parse) else { return false };
        // Commands and responses spell lists, strings and literals alike.
        let (read, is_whole) = responses(&filter.key().turns("* SEARCH").concat(), usize::MAX);
        assert!(is_whole && matches!(read[..], [Response::Data(_)]), "{read:?}");
        true
    });
}

/// Reads `item` as everything that it could be.
fn interpret(item: &Item, depth: usize) {
    if let Some(text) = item.text() {
        assert!(uids::expand(&text, 100).is_none_or(|uids| uids.len() <= 100));
        assert_eq!(utf7::decode(&utf7::encode(&text)).as_deref(), Some(&*text));
        let _ = utf7::decode(&text);
    } else if depth > 0 {
        let (_, part) = (envelope(item), Part::parse(item));
        let _ = part.describe();
        part.leaves().iter().for_each(|leaf| drop((leaf.summary(), leaf.text(b"PGI+K0FPay0=", false))));
        item.list().iter().for_each(|member| interpret(member, depth - 1));
    }
}

#[test]
fn responses_read_alike_however_they_are_cut_and_any_shape_can_be_interpreted() {
    fuzz_times(1000, &RESPONSES, |input| {
        let whole = responses(input, usize::MAX);
        assert_eq!(whole, responses(input, 3));
        for response in &whole.0 {
            match response {
                Response::Data(items) => items.iter().for_each(|item| interpret(item, 3)),
                Response::Status(_, status) => drop(status.code("COPYUID")),
                Response::Continue(_) => {}
            }
        }
        whole.1 && !whole.0.is_empty()
    });
}

#[test]
fn any_header_block_is_read() {
    let blocks = [
        "Subject: =?iso-8859-1?Q?a=E9?=\r\n =?UTF-8*en?b?w6k=?= c\r\nTo: \"A, b\" <a@b.test>, g: c@d (e);\r\n\r\n",
        "to: =?utf-7?q?+AOk-?= <é@b>\nsubject:\t=?gb2312?B?1tA=?=\n",
    ];
    fuzz(&blocks, |block| {
        let headers = Headers::parse(block);
        headers.all("subject").count() > 0 && headers.addresses("to").is_some()
    });
}

#[test]
fn a_body_decodes_alike_in_two_pieces() {
    let bodies = ["w6kg\r\nYQ==\r\nYg==", "a=C3=A9 =\r\nb  \r\n=3D", "begin 644 a\n#86)C\n`\nend\n"];
    fuzz(&bodies, |body| {
        let decodes = |name| {
            let transfer = Transfer::named(name);
            let (whole, _) = transfer.decode(body, true);
            let (start, used) = transfer.decode(&body[..body.len() / 2], false);
            assert_eq!([start, transfer.decode(&body[used..], true).0].concat(), whole, "{name}");
            !whole.is_empty()
        };
        ["base64", "quoted-printable", "uuencode"].map(decodes) == [true; 3]
    });
}
