//! `stat`, `file-read` and `read-lines`.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{numbered_lines, project, set_mode};
use crate::support::{Session, Value, assert_contains, json};

#[test]
fn stat_describes_each_path_and_follows_no_link() {
    let home = project(&[("a.txt", "hello"), ("sub/b", "")]);
    set_mode(&home, "a.txt", 0o640);
    home.symlink("nowhere", "project/link");
    home.sh("mkfifo pipe");
    let found = home.fs().call("stat", json!({"paths": ["./a.txt", "sub", "link", "pipe", "a.text", "."]})).object();
    let (entries, mtime) = (&found["result"], home.path("project/a.txt").metadata().unwrap().mtime());
    assert_eq!(entries[0], json!({"path": "./a.txt", "type": "file", "size": 5, "mode": "0640", "mtime": mtime}));
    assert_eq!([1, 2, 3, 5].map(|at| entries[at]["type"].clone()), ["directory", "symlink", "fifo", "directory"]);
    assert_eq!(entries[2]["target"], "nowhere");
    assert_contains(entries[4]["error"].as_str().unwrap(), "did you mean a.txt?");
}

#[test]
fn stat_says_which_paths_did_not_fit() {
    let found = project(&[("a", "")]).fs().call("stat", json!({"paths": vec!["a"; 1000]})).object();
    let left = 1000 - found["result"].as_array().unwrap().len();
    assert_contains(found["note"].as_str().unwrap(), &format!("last {left} paths"));
    assert!(found.to_string().len() <= 48_000);
}

#[test]
fn text_comes_as_text_and_other_bytes_as_data() {
    let home = project(&[("text", "\u{FEFF}é\r\n\u{2028}"), ("empty", ""), ("nul", "a\0")]);
    home.write("project/latin", b"caf\xE9");
    let mut fs = home.fs();
    let mut read = |arguments| fs.call("file-read", arguments).object();
    assert_eq!(read(json!({"path": "text"})), json!({"text": "\u{FEFF}é\r\n\u{2028}", "size": 10}));
    assert_eq!(read(json!({"path": "empty"})), json!({"text": "", "size": 0}));
    assert_eq!(read(json!({"path": "nul"})), json!({"data": "YQA=", "size": 2}));
    assert_eq!(read(json!({"path": "latin"})), json!({"data": "Y2Fm6Q==", "size": 4}));
    assert_eq!(read(json!({"path": "latin", "encoding": "latin1"}))["text"], "café");
    assert_eq!(read(json!({"path": "latin", "encoding": "base64", "max_bytes": 3}))["data"], "Y2Fm");
    assert_eq!(
        read(json!({"path": "text", "max_bytes": 4})),
        json!({"text": "\u{FEFF}", "size": 10, "next_offset": 3})
    );
    assert_eq!(read(json!({"path": "text", "offset": 99})), json!({"text": "", "size": 10}));
}

/// Follows `next_offset` to the end.
fn read_in_pieces(fs: &mut Session, path: &str, max_bytes: Value) -> Vec<u8> {
    let (mut content, mut offset) = (Vec::new(), json!(0));
    while !offset.is_null() {
        let piece = fs.call("file-read", json!({"path": path, "offset": offset, "max_bytes": max_bytes})).object();
        assert!(piece.to_string().len() <= 48_000);
        match piece["text"].as_str() {
            Some(text) => content.extend(text.bytes()),
            None => content.extend(BASE64_STANDARD.decode(piece["data"].as_str().unwrap()).unwrap()),
        }
        offset = piece["next_offset"].clone();
    }
    content
}

#[test]
fn pieces_stay_within_the_budget_and_add_up_to_the_file() {
    let home = project(&[("text", &"€\"\u{1}\n".repeat(20_000)), ("short", "a€b")]);
    home.write("project/bytes", (0..150_000u32).map(|n| (n * 7) as u8).collect::<Vec<_>>());
    let mut fs = home.fs();
    for (path, max_bytes) in [("text", Value::Null), ("bytes", Value::Null), ("short", json!(1)), ("short", json!(3))] {
        assert!(read_in_pieces(&mut fs, path, max_bytes) == home.read_bytes(format!("project/{path}")), "{path}");
    }
    let whole = fs.call("file-read", json!({"path": "text", "max_bytes": 120_000})).object();
    assert!(whole["text"] == home.read("project/text") && whole.get("next_offset").is_none());
}

#[test]
fn a_picture_comes_whole_as_an_image() {
    let home = project(&[("GIF.txt", "GIF89a is a format\n")]);
    let picture = |size| [&b"\x89PNG\r\n\x1A\n"[..], &vec![7; size]].concat();
    home.write("project/small.png", picture(100_000));
    home.write("project/large.png", picture(5_000_000));
    let mut fs = home.fs();
    let image = json!([{"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(picture(100_000))}]);
    assert!(fs.call("file-read", json!({"path": "small.png"})).result()["content"] == image);
    assert!(fs.call("file-read", json!({"path": "small.png", "encoding": "base64"})).object()["data"].is_string());
    assert!(fs.call("file-read", json!({"path": "large.png"})).object()["next_offset"].is_number());
    assert!(fs.call("file-read", json!({"path": "GIF.txt"})).object()["text"].is_string());
}

#[test]
fn each_range_gives_a_header_and_its_lines() {
    let home = project(&[("a", "one\r\ntwo\nthree")]);
    let mut fs = home.fs();
    let reply = fs.call("read-lines", json!({"path": "a", "ranges": ["2,3", "1", "9,10", "3-$"]}));
    let expected = ["[range=2,3]", "two\nthree", "[range=1]", "one\r\n", "[range=9,10]", "", "[range=3,$]", "three"];
    assert_eq!(reply.texts(), expected);
    let reply = fs.call("read-lines", json!({"path": "a", "linenums": true}));
    assert_eq!(reply.texts(), ["[range=1,$]", "1:one\r\n2:two\n3:three"]);
    for range in ["0", "3,2", "x", "1,2,3", "-1"] {
        fs.call("read-lines", json!({"path": "a", "ranges": [range]})).assert_tool_error("is no range");
    }
}

#[test]
fn lines_in_another_encoding_need_that_encoding() {
    let home = project(&[]);
    home.write("project/latin", b"plain\ncaf\xE9\n");
    home.write("project/wide", b"\xFF\xFEa\0\n");
    let mut fs = home.fs();
    fs.call("read-lines", json!({"path": "latin"})).assert_tool_error("byte E9 in line 2");
    fs.call("read-lines", json!({"path": "wide"})).assert_tool_error("UTF-16");
    for (range, encoding, text) in
        [("1", "utf-8", "1:plain\n"), ("2", "latin1", "2:café\n"), ("2", "base64", "MjpjYWbpCg==")]
    {
        let arguments = json!({"path": "latin", "ranges": [range], "encoding": encoding, "linenums": true});
        assert_eq!(fs.call("read-lines", arguments).texts()[1], text);
    }
}

#[test]
fn utf16_is_read_edited_and_patched_as_text_and_stays_utf16() {
    let home = project(&[]);
    let mut fs = home.fs();
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let saved = |text: &str| format!("\u{FEFF}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        // U+010A holds the byte of a line feed.
        home.write("project/wide", saved("\u{10A}\r\ncafé\r\nz"));
        assert_eq!(fs.call("read-lines", json!({"path": "wide", "ranges": ["2"]})).texts()[1], "café\r\n");
        let whole = fs.call("file-read", json!({"path": "wide"}));
        assert_eq!(whole.object()["note"], "it starts as UTF-16; read-lines gives that as text");
        let edited = fs.call("file-edit", json!({"path": "wide", "edits": [{"old": "é\n", "new": "é\n😀\n"}]}));
        assert!(edited.object()["diff"].as_str().unwrap().contains(" café\r\n+😀\r\n"));
        fs.call("file-patch", json!({"path": "wide", "diff": "@@ -1 @@\n-\u{10A}\n+a\n"})).assert_ok();
        assert_eq!(home.read_bytes("project/wide"), saved("a\r\ncafé\r\n😀\r\nz"));

        home.write("project/wide", saved(&"€".repeat(100_000)));
        let cut = fs.call("read-lines", json!({"path": "wide"}));
        assert!(cut.texts()[2].contains(&format!("offset {},", saved(cut.texts()[1]).len())));
    }
}

#[test]
fn cut_lines_say_how_to_go_on() {
    let home = project(&[("many", &numbered_lines(12_000)), ("long", &format!("a\n{}\n", "é".repeat(40_000)))]);
    let mut fs = home.fs();
    let (mut collected, mut range) = (String::new(), "1,$".to_owned());
    loop {
        let reply = fs.call("read-lines", json!({"path": "many", "ranges": [range]}));
        assert!(reply.text().len() <= 48_000 && reply.texts()[1].ends_with('\n'));
        collected += reply.texts()[1];
        let Some(note) = reply.texts().get(2).copied() else { break };
        assert_eq!(reply.texts()[0], format!("[range={range} truncated=1]"));
        range = note.split('"').nth(1).unwrap().to_owned();
    }
    assert!(collected == numbered_lines(12_000));

    let reply = fs.call("read-lines", json!({"path": "long", "ranges": ["2", "1"], "linenums": true}));
    let offset = reply.texts()[1].len() - "2:".len() + "a\n".len();
    assert_contains(reply.texts()[2], &format!("offset {offset}, which file-read takes; the 1 later"));
}

#[test]
fn special_files_are_refused_at_once() {
    let home = project(&[("sub/a", "a")]);
    home.sh("mkfifo pipe .gitignore");
    let mut fs = home.fs();
    for (tool, mut arguments) in [
        ("file-read", json!({})),
        ("read-lines", json!({})),
        ("grep", json!({"pattern": "a"})),
        ("file-write", json!({"text": "a"})),
        ("file-write", json!({"text": "a", "append": true})),
        ("file-edit", json!({"edits": [{"old": "a", "new": "b"}]})),
        ("file-patch", json!({"diff": "@@ -1 @@\n-a\n"})),
        ("path-op", json!({"truncate": 0})),
        ("path-op", json!({"copy": "other"})),
    ] {
        arguments["path"] = "pipe".into();
        fs.call(tool, arguments).assert_tool_error("fifo");
    }
    assert_eq!(super::grep(&mut fs, json!({"pattern": "a"})), "sub/a:1:a\n");
    fs.call("file-read", json!({"path": "sub"})).assert_tool_error("`list` shows");
}

#[test]
fn a_huge_file_is_never_loaded() {
    const SIZE: u64 = 4 << 30;
    let home = project(&[("log", &numbered_lines(100_000))]);
    File::options().write(true).open(home.path("project/log")).unwrap().write_all_at(b"end\n", SIZE - 4).unwrap();
    let mut fs = home.fs();
    let lines = fs.call("read-lines", json!({"path": "log", "ranges": ["99999,100000", "1"]}));
    assert_eq!([lines.texts()[1], lines.texts()[3]], ["line 99999\nline 100000\n", "line 1\n"]);
    assert_eq!(fs.call("file-read", json!({"path": "log", "offset": SIZE - 4})).object()["text"], "end\n");
    assert_eq!(super::grep(&mut fs, json!({"pattern": "line", "limit": 1})), "log:1:line 1\n");
    fs.call("file-edit", json!({"path": "log", "edits": [{"old": "end", "new": ""}]})).assert_tool_error("limit");
    fs.call("file-write", json!({"path": "log", "text": "more\n", "append": true})).assert_ok();
    for process in fs.process().descendants() {
        assert!(process.figure("status", "VmHWM").is_none_or(|kib| kib < 64 << 10), "{process:?}");
    }
}
