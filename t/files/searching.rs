//! `grep`.

use super::{grep, numbered_lines, project};
use crate::support::{Session, Value, assert_contains, json};

#[test]
fn each_mode_reads_the_pattern_its_way() {
    let home = project(&[("a", "f(x)\nfx\nFoo foo\r\naab\n")]);
    let mut fs = home.fs();
    for (arguments, expected) in [
        (json!({"pattern": "f(x)"}), "a:2:fx\n"),
        (json!({"pattern": "f(x)", "mode": "fixed"}), "a:1:f(x)\n"),
        (json!({"pattern": "^FOO FOO$", "ignore_case": true}), "a:3:Foo foo\n"),
        (json!({"pattern": r"\Qf(x)\E", "mode": "pcre"}), "a:1:f(x)\n"),
        (json!({"pattern": r"f(?=\()", "mode": "pcre"}), "a:1:f(x)\n"),
        (json!({"pattern": r"^(FOO) \1$", "mode": "pcre", "ignore_case": true}), "a:3:Foo foo\n"),
        (json!({"pattern": "a++ab", "mode": "pcre"}), ""),
        (json!({"pattern": r"\r$"}), "a:3:Foo foo\n"),
        (json!({"pattern": r"(?<=o)\r$", "mode": "pcre"}), "a:3:Foo foo\n"),
        (json!({"pattern": r"\s$|o\W$"}), ""),
        (json!({"pattern": r"o\z"}), "a:3:Foo foo\n"),
        (json!({"pattern": r"o\W"}), "a:3:Foo foo\n"),
        (json!({"pattern": "^$"}), ""),
        (json!({"pattern": "absent"}), ""),
    ] {
        assert_eq!(grep(&mut fs, arguments.clone()), expected, "{arguments}");
    }
    let found = fs.call("grep", json!({"pattern": "aab", "path": "a"})).object();
    assert_eq!(found, json!({"stdout": "a:4:aab\n", "stderr": "", "truncated": false}));
}

#[test]
fn a_search_that_cannot_be_made_fails() {
    let home = project(&[("a", &"a".repeat(60))]);
    let mut fs = home.fs();
    for (arguments, part) in [
        (json!({"pattern": "f("}), "unclosed group; mode \"fixed\""),
        (json!({"pattern": "f(", "mode": "pcre"}), "invalid pattern"),
        (json!({"pattern": "a\nb"}), "line break"),
        (json!({"pattern": r"a\nb"}), "line break"),
        (json!({"pattern": r"a\nb", "mode": "pcre"}), "line break"),
        (json!({"pattern": "a", "path": "missing"}), "No such file"),
        (json!({"pattern": "a", "include": ["[x"]}), "include:"),
        (json!({"pattern": r"^(a*)*\1b", "mode": "pcre", "path": "a"}), "too costly"),
    ] {
        fs.call("grep", arguments).assert_tool_error("grep failed").assert_tool_error(part);
    }
}

#[test]
fn globs_and_ignore_files_choose_the_files() {
    let paths = ["a.rs", "b.md", "src/c.rs", "src/gen/d.rs", "target/e.rs"];
    let home = project(&paths.map(|path| (path, "hit\nhit\n")));
    home.write("project/.gitignore", "target\n");
    let mut fs = home.fs();
    for (mut arguments, expected) in [
        (json!({"include": "*.rs"}), "a.rs\nsrc/c.rs\nsrc/gen/d.rs\n"),
        (json!({"exclude": ["gen/", "*.md"]}), "a.rs\nsrc/c.rs\n"),
        (json!({"path": "src", "include": ["src/*.rs"]}), "src/c.rs\n"),
        (json!({"path": "src", "include": ["gen/**"]}), "src/gen/d.rs\n"),
        (json!({"include": ["./*.rs"]}), "a.rs\n"),
        (json!({"include": ["/src/*.rs"]}), "src/c.rs\n"),
        (json!({"exclude": [home.absolute("project/src")]}), "a.rs\nb.md\n"),
        (json!({"include": ["e.*"], "no_ignore": true}), "target/e.rs\n"),
    ] {
        (arguments["pattern"], arguments["files_only"]) = ("hit".into(), true.into());
        assert_eq!(grep(&mut fs, arguments.clone()), expected, "{arguments}");
    }
    let nothing = fs.call("grep", json!({"pattern": "hit", "include": ["e.*"]})).object();
    assert_contains(nothing["stderr"].as_str().unwrap(), "target; no_ignore=true");
    for (include, is_void) in [("src/", true), ("!*.md", true), ("*.rs,*.md", true), ("*.rs", false)] {
        let found = fs.call("grep", json!({"pattern": "absent", "include": [include]})).object();
        assert_eq!(found["stderr"].as_str().unwrap().contains("No file matches `include`"), is_void, "{include}");
    }
}

#[test]
fn an_escaped_backslash_before_r_is_no_carriage_return() {
    let home = project(&[("a", "C:\\root\r\n")]);
    assert_eq!(grep(&mut home.fs(), json!({"pattern": r"\\root$"})), "a:1:C:\\root\n");
}

#[test]
fn files_are_searched_as_people_save_them() {
    let home = project(&[("bom", "\u{FEFF}word\n"), ("binary", "word\0")]);
    home.write("project/latin", b"word caf\xE9\n");
    home.write("project/wide", b"\xFF\xFEw\0o\0r\0d\0\r\0\n\0");
    home.write("project/long", format!("{0} mid {0}\n", "é".repeat(100_000)));
    let mut fs = home.fs();
    let found = grep(&mut fs, json!({"pattern": "^word"}));
    assert_eq!(found, "bom:1:word\nlatin:1:word caf\\x{E9}\nwide:1:word\n");
    let binary = fs.call("grep", json!({"pattern": "word", "path": "binary"})).object();
    assert_contains(binary["stderr"].as_str().unwrap(), "binary file matches");
    let long = grep(&mut fs, json!({"pattern": "mid"}));
    assert!(long.len() < 600 && long.contains("é mid é") && long.ends_with("more bytes]\n") && !long.contains("\\x"));
}

/// The pages of a search, following its cursors.
fn pages(fs: &mut Session, mut arguments: Value) -> Vec<String> {
    let mut pages = Vec::new();
    loop {
        let page = fs.call("grep", arguments.clone()).object();
        assert!(page.to_string().len() <= 48_000);
        pages.push(page["stdout"].as_str().unwrap().to_owned());
        assert_eq!(page["truncated"], page["next_cursor"].is_string());
        if page["truncated"] == false {
            return pages;
        }
        arguments["cursor"] = page["next_cursor"].clone();
    }
}

#[test]
fn pages_add_up_to_what_gnu_grep_prints() {
    let (large, small) = (numbered_lines(9000), numbered_lines(45));
    let home = project(&[("a/large", &large), ("a/small", &small), ("b", &small)]);
    let mut fs = home.fs();
    let of_gnu = |options: &str| home.sh(&format!("grep -HnE {options} a/large a/small b"));
    assert_eq!(grep(&mut fs, json!({"pattern": " (1|4|40)$", "context": 2})), of_gnu("-C2 ' (1|4|40)$'"));

    let by_budget = pages(&mut fs, json!({"pattern": "[07]$", "context": 1}));
    assert!(by_budget.len() > 2);
    assert!(by_budget.concat().replace("--\n", "") == of_gnu("-C1 --no-group-separator '[07]$'"));

    for mode in ["regex", "pcre"] {
        let pattern = " (1|3|4|40|8999)$";
        let never = if mode == "pcre" { "(?!x)" } else { "" };
        let by_limit =
            pages(&mut fs, json!({"pattern": format!("{pattern}{never}"), "mode": mode, "context": 2, "limit": 1}));
        assert_eq!(by_limit.len(), 13);
        assert_eq!(by_limit.concat().replace("--\n", ""), of_gnu(&format!("-C2 --no-group-separator '{pattern}'")));
    }
    assert_eq!(pages(&mut fs, json!({"pattern": "1", "files_only": true, "limit": 2})), ["a/large\na/small\n", "b\n"]);
}

#[test]
fn pages_continue_in_files_with_a_byte_order_mark() {
    let home = project(&[("bom", "\u{FEFF}a1\nb\na2\na3\n")]);
    home.write("project/wide", "\u{FEFF}a1\nb\na2\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let found = pages(&mut home.fs(), json!({"pattern": "^a", "limit": 1}));
    assert_eq!(found, ["bom:1:a1\n", "bom:3:a2\n", "bom:4:a3\n", "wide:1:a1\n", "wide:3:a2\n"]);
}

#[test]
fn a_line_over_the_limit_is_named_as_the_cause() {
    need_level_1!();
    let home = project(&[("a", &"a".repeat(65 << 20))]);
    home.fs().call("grep", json!({"pattern": "b", "path": "a"})).assert_tool_error("is over 64 MiB");
}

#[test]
fn a_pattern_with_countless_states_takes_bounded_memory() {
    need_level_1!();
    let bits = |line: u128| format!("{:0128b}\n", line.pow(3).wrapping_mul(0x2360_ED05_1FC6_5DA4_4385_DF64_9FCC_F645));
    let home = project(&[("bits", &String::from_iter((1..5000).map(bits)))]);
    let mut fs = home.fs();
    assert_eq!(grep(&mut fs, json!({"pattern": r"[01]*[13][01]{30}[^01\n]"})), "");
    for process in fs.process().descendants() {
        let peak = process.figure("status", "VmHWM");
        assert!(peak.is_none_or(|kib| kib < 64 << 10), "{process:?}: {peak:?} KiB");
    }
}
