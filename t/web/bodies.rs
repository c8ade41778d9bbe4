//! Paging, filters, charsets, compression and HTML.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, ZlibEncoder};

use super::rig::{ALLOW, allowing, fetch, note};
use super::site::{Site, response};
use crate::http::rig::Listening;
use crate::support::*;

fn body_of(site: &Site, mut arguments: Value) -> Value {
    arguments["url"] = site.url("/").into();
    fetch(&mut allowing(&Home::create(), &[]), arguments)
}

#[test]
fn pages_add_up_to_the_body_and_the_request_is_sent_once() {
    let text: String = (0..20_000).map(|number| format!("{number} é€\"\n")).collect();
    let (home, site) = (Home::create(), Site::serving("", text.clone()));
    let mut server = allowing(&home, &[]);
    let (mut arguments, mut joined) = (json!({"url": site.url("/"), "method": "POST"}), String::new());
    loop {
        let reply = server.call("request", arguments.clone());
        assert!(reply.text().len() <= 48_000);
        let page = reply.object();
        joined += page["body"].as_str().unwrap();
        assert_eq!(page["truncated"], joined.len() < text.len());
        let Some(cursor) = page.get("next_cursor") else { break };
        assert_eq!(page["size"], text.len());
        arguments["cursor"] = cursor.clone();
    }
    assert!(joined == text);
    arguments["grep"] = "1".into();
    server.call("request", arguments).assert_tool_error("filters of its first call");
    assert_eq!(site.lines(), ["POST /"]);
}

#[test]
fn a_cursor_works_only_for_the_user_who_got_it() {
    let (home, site) = (Home::create(), Site::serving("", "onetwo"));
    home.run("anyevent-mcp", &["create-user", "other"]).assert_success();
    let server = Listening::start(home.command("mcp-http", &["--bind", ":0"]).args(ALLOW));
    let call = |user: &str, argument: &str| {
        let printed = home.run("mcp-http", &[&format!("--print-url={user}")]).stdout;
        let url = format!("http://127.0.0.1:{}/{}/", server.port, printed.split('/').nth(3).unwrap());
        home.run("anyevent-mcp", &["call", "request", &format!("url={}", site.url("/")), argument, "--url", &url])
    };
    let first: Value = call("default", "max_bytes:=3").assert_success().stdout.parse().unwrap();
    let cursor = format!("cursor={}", first["next_cursor"].as_str().unwrap());
    assert_contains(&call("other", &cursor).stdout, "no longer kept");
    assert_contains(&call("default", &cursor).stdout, "two");
}

#[test]
fn max_bytes_cuts_between_characters_and_counts_binary_bytes() {
    let text = body_of(&Site::serving("", "aé€"), json!({"max_bytes": 4}));
    assert_eq!((&text["body"], &text["truncated"]), (&json!("aé"), &json!(true)));
    assert_eq!(body_of(&Site::serving("", "aé€"), json!({"max_bytes": 6}))["truncated"], false);

    let (home, site) = (Home::create(), Site::serving("", *b"\xFF\x00\xFEabc"));
    let mut server = allowing(&home, &[]);
    let first = fetch(&mut server, json!({"url": site.url("/"), "max_bytes": 3}));
    let second = fetch(&mut server, json!({"url": site.url("/"), "cursor": first["next_cursor"]}));
    assert_eq!([&first["body_base64"], &second["body_base64"]], ["/wD+", "YWJj"]);
}

#[test]
fn filters_select_lines_and_then_substitute() {
    let site = Site::serving("", "Apple 1\r\nbanana a.c\napple 22\nabc");
    for (arguments, body) in [
        (json!({"grep": "a.c"}), "banana a.c\n"),
        (json!({"grep": "apple"}), "apple 22\n"),
        (json!({"regex": r"(?i)^apple \d+$"}), "Apple 1\r\napple 22\n"),
        (json!({"regex": r"(\d)\1|c$", "grep": "ab"}), "abc"),
        (
            json!({"grep": "pple", "substitute": {"pattern": r"(\w+) (\d+)\s+", "replacement": "$2$$${1};"}}),
            "1$Apple;22$apple;",
        ),
        (json!({"substitute": {"pattern": r"(?s) .* ", "replacement": ""}}), "Apple22\nabc"),
        (json!({"grep": "cherry"}), ""),
    ] {
        assert_eq!(body_of(&site, arguments.clone())["body"], body, "{arguments}");
    }
}

#[test]
fn a_filter_sees_far_beyond_what_is_returned_or_kept() {
    let long_line = format!("needle {} end\n", "x".repeat(300_000));
    let site = Site::serving("", "hay\n".repeat(500_000) + &long_line + "needle é");
    let home = Home::create();
    let mut server = allowing(&home, &["--set", "max_kept_bytes=400000"]);
    let shorten = json!({"pattern": "x+", "replacement": "x"});
    let result =
        fetch(&mut server, json!({"url": site.url("/"), "grep": "needle", "substitute": shorten, "max_bytes": 99}));
    assert_eq!((&result["body"], &result["truncated"]), (&json!("needle x end\nneedle é"), &json!(false)));
}

const RUSSIAN: &str = "Съешь же ещё этих мягких французских булок, да выпей чаю.\n";

#[test]
fn the_charset_comes_from_the_header_then_the_document_then_a_guess() {
    let encoded = |encoding: &'static encoding_rs::Encoding, start: &str| {
        (encoding.encode(&format!("{start}{RUSSIAN}")).0.into_owned(), format!("{start}{RUSSIAN}"))
    };
    let utf16 = "\u{FEFF}".encode_utf16().chain(RUSSIAN.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for (headers, (bytes, text)) in [
        ("Content-Type: text/html; Charset=\"KOI8-R\"", encoded(encoding_rs::KOI8_R, "<meta charset=utf-8>\n")),
        ("Content-Type: text/html", encoded(encoding_rs::X_MAC_CYRILLIC, "<meta charset=x-mac-cyrillic>\n")),
        ("Content-Type: text/html", encoded(encoding_rs::WINDOWS_1251, "")),
        ("Content-Type: text/plain", encoded(encoding_rs::WINDOWS_1251, &"ascii\n".repeat(20_000))),
        ("Content-Type: text/plain; name=é; charset=koi8-r", encoded(encoding_rs::KOI8_R, "")),
        ("Content-Type: text/plain; charset=koi8-r\nContent-Encoding: KOI8-R", encoded(encoding_rs::KOI8_R, "")),
        ("Content-Type: text/csv", (utf16, RUSSIAN.into())),
    ] {
        let site = Site::serving(headers, bytes);
        assert!(body_of(&site, json!({"max_bytes": 999_999}))["body"] == text, "{headers}");
        assert_eq!(body_of(&site, json!({"grep": "булок"}))["body"], RUSSIAN, "{headers}");
    }
}

#[test]
fn binary_is_reported_as_binary_and_damage_to_text_is_announced() {
    for headers in ["", "Content-Type: image/png", "Content-Type: text/plain; charset=utf-8"] {
        let result = body_of(&Site::serving(headers, *b"\x89PNG\r\n\x1A\n\0"), json!({"grep": "PNG"}));
        assert_eq!(result["body_base64"], "iVBORw0KGgoA");
        assert_contains(note(&result), "not filtered");
    }
    let site = Site::serving("Content-Type: text/plain; charset=utf-8", *b"a\xE9b");
    let result = body_of(&site, json!({}));
    assert_eq!(result["body"], "a\u{FFFD}b");
    assert_contains(note(&result), "U+FFFD");
    assert_eq!(body_of(&site, json!({"format": "base64"}))["body_base64"], "Yeli");
}

#[test]
fn compressed_bodies_are_decoded() {
    need_programs!("gzip");
    let home = Home::create();
    home.sh("printf one | gzip >body; printf two | gzip >>body; echo >>body");
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    let mut bare = DeflateEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(b"onetwo").and(bare.write_all(b"onetwo")).unwrap();
    for (headers, bytes) in [
        ("Content-Encoding: GZIP", home.read_bytes("project/body")),
        ("Content-Encoding: deflate", zlib.finish().unwrap()),
        ("Content-Encoding: deflate", bare.finish().unwrap()),
    ] {
        let site = Site::serving(headers, bytes);
        assert_eq!(body_of(&site, json!({}))["body"], "onetwo");
        assert_eq!(site.seen()[0].header("accept-encoding"), Some("gzip, deflate"));
    }
    assert_contains(note(&body_of(&Site::serving("Content-Encoding: br", [0x8B, 0xFF]), json!({}))), "with br");
}

#[test]
fn format_text_makes_html_readable_and_leaves_the_rest() {
    let html = "<html><script>hidden()</script><h1>Caf&eacute;</h1><p>See <a href='/menu'>the\nmenu</a>.</p>";
    let site = Site::serving("Content-Type: text/html", html);
    assert_eq!(body_of(&site, json!({"format": "text"}))["body"], "# Café\n\nSee the menu (/menu).\n");
    assert_eq!(body_of(&site, json!({"format": "text", "grep": "Café"}))["body"], "# Café\n");
    let site = Site::answering(move |_| response(200, "Content-Type: application/json", html));
    assert_eq!(body_of(&site, json!({"format": "text"}))["body"], html);
}
