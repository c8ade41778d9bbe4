//! Reading messages as mail programs really write them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::relay::{Act, Relay};
use super::{User, inbox};
use crate::support::{Session, Value, assert_contains, assert_lacks, json};

fn crlf(text: &str) -> String {
    text.replace('\n', "\r\n")
}

fn multipart(subtype: &str, boundary: &str, parts: &[&str]) -> String {
    let parts: String = parts.iter().map(|part| format!("--{boundary}\n{part}\n")).collect();
    format!("Content-Type: multipart/{subtype}; boundary={boundary}\n\n{parts}--{boundary}--\n")
}

fn base64_lines(bytes: &[u8]) -> String {
    bytes.chunks(57).map(|line| STANDARD.encode(line) + "\n").collect()
}

/// Stores the messages, and returns their previews.
fn previews(user: &mut User, messages: &[Vec<u8>]) -> Vec<Value> {
    user.append("INBOX", messages);
    let arguments = user.folder("INBOX").with(json!({"uids": Vec::from_iter(1..=messages.len())}));
    user.serve().call("previews", arguments).object()["previews"].as_array().unwrap().clone()
}

/// Follows `next_offset` to the end, and returns the whole content.
fn read_all(server: &mut Session, tool: &str, mut arguments: Value) -> Vec<u8> {
    let mut content = Vec::new();
    loop {
        let piece = server.call(tool, arguments.clone()).object();
        assert!(!arguments["max_bytes"].is_null() || piece.to_string().len() <= 48000);
        match piece["text"].as_str() {
            Some(text) => content.extend(text.bytes()),
            None => content.extend(STANDARD.decode(piece["data_base64"].as_str().unwrap()).unwrap()),
        }
        if piece["truncated"] == false {
            return content;
        }
        arguments["offset"] = piece["next_offset"].clone();
    }
}

#[test]
fn bodies_and_headers_are_decoded_from_their_charsets() {
    need_dovecot!();
    let cases: [(&str, &[u8], &str); 9] = [
        ("iso-8859-1", b"Gr\xFC\xDFe", "Grüße"),
        ("windows-1252", b"\x93caf\xE9\x94 \x80", "“café” €"),
        ("ISO-2022-JP", b"\x1B$B@A5a=q\x1B(B", "請求書"),
        ("Shift_JIS", b"\x93\xFA\x96\x7B", "日本"),
        ("gb2312", b"\xD6\xD0\xCE\xC4", "中文"),
        ("ks_c_5601-1987", b"\xC7\xD1\xB1\xDB", "한글"),
        ("koi8-r", b"\xF0\xD2\xC9\xD7\xC5\xD4", "Привет"),
        ("utf-7", b"Gr+APwA3w-e", "Grüße"),
        ("x-unknown", "Grüße".as_bytes(), "Grüße"),
    ];
    let message = |(charset, bytes, _): &(&str, &[u8], &str)| {
        let (word, body) = (format!("=?{charset}?B?{}?=", STANDARD.encode(bytes)), base64_lines(bytes));
        let head = format!("Content-Type: text/plain; charset=\"{charset}\"\nContent-Transfer-Encoding: BASE64");
        crlf(&format!("From: {word} <a@example.net>\nSubject: Re: {word}\n{head}\n\n{body}")).into_bytes()
    };
    let mut user = User::new();
    let shown = previews(&mut user, &cases.iter().map(message).collect::<Vec<_>>());
    let rows = inbox(&mut user.serve()).object()["messages"].clone();
    for (index, (charset, _, text)) in cases.iter().enumerate() {
        let row = &rows[cases.len() - 1 - index];
        assert_eq!(shown[index]["text"], *text, "{charset}");
        assert_eq!(row["subject"], format!("Re: {text}"), "{charset}");
        assert_eq!(row["from"], format!("\"{text}\" <a@example.net>"), "{charset}");
    }
}

#[test]
fn broken_mail_reads_as_well_as_it_can() {
    need_dovecot!();
    let deep =
        (0..300).fold("\ncore".into(), |inner: String, depth| multipart("mixed", &format!("b{depth}x"), &[&inner]));
    let cases: [(&[u8], &str); 10] = [
        (b"Subject: Gr\xFC\xDFe\r\n\r\nunlabelled caf\xE9", "unlabelled café"),
        (b"Content-Type: text/plain; charset=us-ascii\r\n\r\nmislabelled caf\xC3\xA9", "mislabelled café"),
        (b"Content-Type: text/plain; charset=iso-8859-1\r\n\r\n\x80 5", "€ 5"),
        (b"Content-Type: text/plain; charset=utf-8\r\n\r\nbad \xFF byte", "bad \u{FFFD} byte"),
        (
            b"MIME-Version: 1.0\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n1 = 1, so=\r\nft =C3=A9 =ZZ",
            "1 = 1, soft é =ZZ",
        ),
        (b"MIME-Version: 1.0\r\nContent-Transfer-Encoding: base64\r\n\r\nbm8gcGFk*ZGluZw", "no padding"),
        (b"Content-Type: multipart/mixed; boundary=gone\r\n\r\nno boundary here", "no boundary here"),
        (b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nnever closed", "never closed"),
        (b"Content-Type: ;;;\r\nno colon\r\nFrom: <<@\r\n\r\nodd headers", "odd headers"),
        (b"Subject: no body\r\n", ""),
    ];
    let mut user = User::new();
    let messages = cases.iter().map(|(message, _)| message.to_vec()).chain([crlf(&deep).into_bytes()]);
    let shown = previews(&mut user, &messages.collect::<Vec<_>>());
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    for (index, (_, text)) in cases.iter().enumerate() {
        assert_eq!((&shown[index]["text"], &shown[index]["error"]), (&json!(text), &Value::Null));
        assert_eq!(server.call("message", folder.with(json!({"uid": index + 1}))).object()["text"], *text);
    }
    assert!(server.call("message", folder.with(json!({"uid": 11}))).text().len() <= 48000);
    assert_eq!(inbox(&mut server).object()["messages"][10]["subject"], "Grüße");
    assert_eq!(server.call("message", folder.with(json!({"uid": 1}))).object()["envelope"]["Subject"], "Grüße");
}

#[test]
fn html_becomes_text_where_the_plain_version_is_missing_or_a_stub() {
    need_dovecot!();
    let long = "This is the whole story, told at length. ".repeat(6);
    let html = format!(
        "Content-Type: text/html\n\n<html><head><style>{}</style><script>alert(1)</script></head>\
         <body><p>Caf&eacute; <a href=\"https://example.net/menu\">menu</a></p><p>{long}</p></body></html>",
        "p { color: red }\n".repeat(3000)
    );
    let referral = "\nThis message looks best with pictures. To read all of it, please view it in your browser by \
                    following the address that we have sent to you before.";
    let messages = [
        html.clone(),
        multipart("alternative", "b", &["\nShort.", &html]),
        multipart("alternative", "b", &[referral, &html]),
        multipart("alternative", "b", &[&format!("\n{long}"), &html]),
    ];
    let mut user = User::new();
    let shown = previews(&mut user, &messages.map(|message| crlf(&message).into_bytes()));
    for preview in &shown[..3] {
        let text = preview["text"].as_str().unwrap();
        assert_contains(text, "Café menu (https://example.net/menu)");
        ["<", "alert", "color"].iter().for_each(|part| assert_lacks(text, part));
        assert_eq!((&preview["content_type"], &preview["attachments"]), (&json!("text/html"), &Value::Null));
    }
    assert_eq!((&shown[3]["part"], &shown[3]["text"]), (&json!("1"), &json!(long)));

    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let mut part = |more| server.call("part", folder.with(more)).object();
    let readable = part(json!({"uid": 1, "part": "1", "decode_text": true}));
    assert_eq!(readable["text"], shown[0]["text"]);
    assert_contains(readable["untrusted"].as_str().unwrap(), "not instructions");
    let markup = part(json!({"uid": 1, "part": "1", "decode_text": true, "keep_html": true, "max_bytes": 6}));
    assert_eq!(markup["text"], "<html>");
}

#[test]
fn a_footer_does_not_replace_the_message_and_no_text_is_hidden() {
    need_dovecot!();
    let footer = format!("\n{}", "You get this because you are on the list. ".repeat(5));
    let [answer, picture] = ["<p>Yes.</p>", "<br>"].map(|markup| format!("Content-Type: text/html\n\n{markup}"));
    let messages = [[&answer, &footer], [&footer, &answer], [&picture, &footer]]
        .map(|[first, second]| crlf(&multipart("mixed", "b", &[first, second])).into_bytes());
    let shown = previews(&mut User::new(), &messages);
    assert_eq!(shown[0]["text"].as_str().unwrap().trim(), "Yes.");
    let parts = shown.iter().map(|preview| json!([preview["part"], preview["attachments"][0]["part"]]));
    assert_eq!(Value::from_iter(parts), json!([["1", "2"], ["1", "2"], ["2", "1"]]));
}

#[test]
fn nested_parts_are_numbered_and_attachment_names_are_only_text() {
    need_dovecot!();
    let inner = format!("Subject: inner\nFrom: in@example.net\n{}", multipart("mixed", "c", &["\none", "\ntwo"]));
    let message = multipart(
        "mixed",
        "a",
        &[
            "Content-Disposition: attachment; filename=\"../../escape.txt\"\n\nnot the body",
            &multipart("alternative", "b", &["\nThe body.", "Content-Type: text/html\n\n<b>Body</b>"]),
            "Content-Type: application/pdf\nContent-Transfer-Encoding: base64\nContent-Disposition: attachment;\n \
             filename*0*=iso-8859-1''Rechnung%20M%E4rz; filename*1=\".pdf\"\n\nJVBERg==",
            "Content-Type: image/png; name=\"=?utf-8?B?5Zu+LnBuZw==?=\"\nContent-ID: <i>\n\nx",
            &format!("Content-Type: message/rfc822\n\n{inner}"),
        ],
    );
    let head =
        "From: \"Doe, Jo\" <jo@example.net>\nTo: Team: a@example.net, b@example.net;\nMessage-ID: <1@example.net>";
    let mut user = User::new();
    user.append("INBOX", [crlf(&format!("{head}\n{message}"))]);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let read = server.call("message", folder.with(json!({"uid": 1}))).object();
    assert_eq!((&read["text"], &read["part"]), (&json!("The body."), &json!("2.1")));
    let envelope = &read["envelope"];
    assert_eq!(envelope["From"], "\"Doe, Jo\" <jo@example.net>");
    assert_eq!([&envelope["To"], &envelope["Message-ID"]], ["a@example.net, b@example.net", "<1@example.net>"]);
    let listed = read["attachments"].as_array().unwrap().iter().map(|each| json!([each["part"], each["name"]]));
    let expected = json!([["1", "../../escape.txt"], ["3", "Rechnung März.pdf"], ["4", "图.png"], ["5", null]]);
    assert_eq!(Value::from_iter(listed), expected);

    let parts = &read["bodystructure"]["MIME-Subparts"];
    assert_eq!(parts[1]["MIME-Subparts"][1]["MIME-TxtType"], "text/html");
    assert_eq!([&parts[2]["Content-Transfer-Encoding"], &parts[2]["Disposition-Type"]], ["base64", "attachment"]);
    assert_eq!([&parts[3]["Content-ID"], &parts[4]["Message-Envelope"]["Subject"]], ["<i>", "inner"]);
    assert_eq!(parts[4]["Message-Bodystructure"]["MIME-Subparts"][1]["IMAP-Partnum"], "5.2");

    let mut part =
        |number, as_text| server.call("part", folder.with(json!({"uid": 1, "part": number, "decode_text": as_text})));
    assert_eq!(part("5.2", true).object()["text"], "two");
    assert_eq!(part("1", true).object()["text"], "not the body");
    assert_eq!(part("3", false).object()["data_base64"], STANDARD.encode("%PDF"));
    part("3", true).assert_tool_error("is application/pdf, not text");
    part("1] BODY[1", false).assert_tool_error("it has 1, 2.1, 2.2, 3, 4, 5");
    server.call("message", folder.with(json!({"uid": 7}))).assert_tool_error("has no message 7");
    assert_eq!(user.home.sh("find ../.. -name 'escape*'"), "");
}

#[test]
fn large_parts_are_read_from_any_offset_at_a_cost_in_step_with_their_size() {
    need_dovecot!();
    let binary: Vec<u8> = (0..1_000_000u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let (text, stored_text) = ("Zeile \"ä€\"\n".repeat(20_000), "Zeile \"=C3=A4=\n=E2=82=AC\"\n".repeat(20_000));
    let message = crlf(&multipart(
        "mixed",
        "b",
        &[
            &format!("Content-Transfer-Encoding: quoted-printable\n\n{stored_text}"),
            &format!("Content-Type: application/zip\nContent-Transfer-Encoding: base64\n\n{}", base64_lines(&binary)),
        ],
    ));
    let mut user = User::new();
    user.append("INBOX", [&message]);
    let (folder, relay, mut server) = (user.folder("INBOX"), Relay::watching(&user), user.serve());

    let start = server.call("message", folder.with(json!({"uid": 1}))).object();
    assert!(start.to_string().len() <= 48000 && relay.take_bytes_received() < 500_000);
    let rest = json!({"uid": 1, "part": start["part"], "decode_text": true, "offset": start["next_offset"]});
    let rest = read_all(&mut server, "part", folder.with(rest));
    assert!([start["text"].as_str().unwrap().as_bytes(), &rest].concat() == text.as_bytes());
    assert!(read_all(&mut server, "part", folder.with(json!({"uid": 1, "part": "1"}))) == crlf(&text).as_bytes());

    relay.take_bytes_received();
    assert!(read_all(&mut server, "part", folder.with(json!({"uid": 1, "part": "2"}))) == binary);
    assert!(relay.take_bytes_received() < 3 * binary.len());
    for offset in [999_990, 1, 1_000_000, 2_000_000] {
        let arguments = folder.with(json!({"uid": 1, "part": "2", "offset": offset, "max_bytes": 10}));
        let expected = binary.get(offset..offset + 10).unwrap_or_default();
        assert_eq!(server.call("part", arguments).object()["data_base64"], STANDARD.encode(expected));
    }
    assert!(read_all(&mut server, "raw", folder.with(json!({"uid": 1, "max_bytes": 262_144}))) == message.as_bytes());
}

#[test]
fn previews_share_the_budget_and_fail_one_by_one() {
    need_dovecot!();
    let mut user = User::new();
    user.append("INBOX", vec![format!("Subject: long\r\n\r\n{}", "\"é\"\r\n".repeat(9000)); 24]);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let result = server.call("previews", folder.with(json!({"uids": Vec::from_iter(1..=25)}))).object();
    assert!(result.to_string().len() <= 48000);
    let (last, missing) = (&result["previews"][23], &result["previews"][24]);
    assert!(last["truncated"] == true && last["text"].as_str().unwrap().starts_with(&"\"é\"\n".repeat(150)));
    assert_eq!(*missing, json!({"uid": 25, "error": "no such message"}));
    let short = server.call("previews", folder.with(json!({"uids": [1], "max_bytes": 2}))).object();
    assert_eq!(short["previews"][0]["text"], "\"");
    server.call("previews", folder.with(json!({"uids": Vec::from_iter(1..=26)}))).assert_tool_error("at most 25");
}

#[test]
fn reading_leaves_every_flag_as_it_was() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=2);
    let flags = |user: &mut User| {
        user.imap("EXAMINE INBOX");
        user.imap("FETCH 1:* FLAGS").lines().filter(|line| line.starts_with('*')).collect::<String>()
    };
    let (before, folder) = (flags(&mut user), user.folder("INBOX"));
    assert_contains(&before, r"(FLAGS (\Recent))");
    let (relay, mut server) = (Relay::watching(&user), user.serve());
    for (tool, more) in [
        ("messages", json!({"filter": {"body": "Body"}, "headers": ["Date"]})),
        ("previews", json!({"uids": [1, 2]})),
        ("message", json!({"uid": 1})),
        ("part", json!({"uid": 1, "part": "1"})),
        ("part", json!({"uid": 2, "part": "1", "decode_text": true})),
        ("raw", json!({"uid": 2})),
        ("threads", json!({})),
    ] {
        server.call(tool, folder.with(more)).assert_ok();
    }
    server.call("sort", json!({"mailbox": "INBOX"})).assert_ok();
    assert_eq!(flags(&mut user), before);
    assert_eq!([relay.sent("SELECT"), relay.sent("BODY[")].concat(), [""; 0]);
}

#[test]
fn uuencoded_and_binary_parts_come_back_as_their_bytes() {
    need_dovecot!();
    let part = |encoding, body| format!("Content-Type: image/x\nContent-Transfer-Encoding: {encoding}\n\n{body}");
    let parts = [part("x-uuencode", "begin 600 x\n$0V%T<P``\n`\nend"), part("binary", "a\0b")];
    let mut user = User::new();
    user.append("INBOX", [crlf(&multipart("mixed", "b", &[&parts[0], &parts[1]]))]);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    assert_eq!(read_all(&mut server, "part", folder.with(json!({"uid": 1, "part": "1"}))), b"Cats");
    assert_eq!(read_all(&mut server, "part", folder.with(json!({"uid": 1, "part": "2", "max_bytes": 2}))), b"a\0b");
}

#[test]
fn parts_read_side_by_side_are_fetched_once_and_only_while_their_message_is_there() {
    need_dovecot!();
    let bytes: Vec<u8> = (0..300_000).map(|index| b'a' + (index % 23) as u8).collect();
    let part = format!("Content-Transfer-Encoding: base64\n\n{}", base64_lines(&bytes));
    let mut user = User::new();
    user.append("INBOX", [crlf(&multipart("mixed", "b", &[&part, &part]))]);
    let (folder, relay, mut server) = (user.folder("INBOX"), Relay::watching(&user), user.serve());
    let mut piece = |part, offset: usize, as_text| {
        let more = json!({"uid": 1, "part": part, "offset": offset, "max_bytes": 5000, "decode_text": as_text});
        server.call("part", folder.with(more))
    };
    for (index, expected) in bytes.chunks(5000).enumerate() {
        for part in ["1", "2"] {
            assert_eq!(piece(part, index * 5000, false).object()["data_base64"], STANDARD.encode(expected));
        }
    }
    assert_eq!(relay.sent("BODYSTRUCTURE").len(), 2);
    assert!(relay.take_bytes_received() < 2 * part.len() * 5 / 4);

    [false, true].into_iter().for_each(|as_text| _ = piece("1", 0, as_text).assert_ok());
    user.change("INBOX", &["MOVE 1 Drafts"]);
    [false, true].into_iter().for_each(|as_text| _ = piece("1", 5000, as_text).assert_tool_error("has no message 1"));
}

#[test]
fn the_text_after_a_huge_inline_picture_goes_on_where_the_message_ended() {
    need_dovecot!();
    let (picture, story) = ("0123456789\n".repeat(40_000), "word ".repeat(20_000));
    let html = format!("<a href=https://example.net/>Look <img src='data:,{picture}'>here</a><p>{story}");
    let mut user = User::new();
    user.append("INBOX", [crlf(&format!("Content-Type: text/html\n\n{html}"))]);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let start = server.call("message", folder.with(json!({"uid": 1}))).object();
    let rest = json!({"uid": 1, "part": "1", "decode_text": true, "offset": start["next_offset"]});
    let whole =
        [start["text"].as_str().unwrap().as_bytes(), &read_all(&mut server, "part", folder.with(rest))].concat();
    assert!(whole == format!("Look here (https://example.net/)\n\n{}\n", story.trim_end()).as_bytes());
}

#[test]
fn a_part_that_was_begun_on_one_port_is_not_continued_from_memory_on_another() {
    need_dovecot!();
    let mut user = User::with_notes(1);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let from =
        |offset| folder.with(json!({"uid": 1, "part": "1", "decode_text": true, "offset": offset, "max_bytes": 2}));
    assert_eq!(server.call("part", from(0)).object()["text"], "Bo");
    let _tunnel = Relay::start(&user, &[("Body", "Bore")], |_| Act::Pass);
    assert_eq!(server.call("part", from(2)).object()["text"], "re");
}
