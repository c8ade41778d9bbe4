//! `list` and `find`.

use super::{names, project, set_mode};
use crate::sandbox::init_repository;
use crate::support::{Home, Session, Value, assert_contains, json};

#[test]
fn list_gives_type_size_and_name_in_order() {
    let home = project(&[("b.txt", "12345"), ("a/deep/x", ""), ("a.txt", ""), (".env", "")]);
    home.symlink("a", "project/link");
    let mut fs = home.fs();
    let reply = fs.call("list", json!({}));
    assert!(reply.text().ends_with("\ta\nfile\t0\ta.txt\nfile\t5\tb.txt\nsymlink\t1\tlink\n"), "{}", reply.text());
    assert!(reply.text().starts_with("file\t0\t.env\ndirectory\t"));
    assert_eq!(names(&mut fs, "list", json!({"depth": 2})), [".env", "a", "a/deep", "a.txt", "b.txt", "link"]);
    assert_eq!(names(&mut fs, "list", json!({"path": "link", "depth": 9})), ["deep", "deep/x"]);
    fs.call("list", json!({"path": "b.txt"})).assert_tool_error("not a directory");
    fs.call("list", json!({"path": "a/deap"})).assert_tool_error("did you mean a/deep?");
}

#[test]
fn find_takes_a_part_a_glob_or_a_type() {
    let home = project(&[("read", ""), ("src/thread.rs", ""), ("src/app/[id].tsx", ""), ("src/app/main.rs", "")]);
    home.symlink(".", "project/src/loop");
    let mut fs = home.fs();
    let cases: [(Value, &[&str]); 12] = [
        (json!({"name": "rea"}), &["read", "src/thread.rs"]),
        (json!({"name": "*.rs"}), &["src/app/main.rs", "src/thread.rs"]),
        (json!({"name": "**/*.{rs,tsx}", "path": "src/app"}), &["src/app/[id].tsx", "src/app/main.rs"]),
        (json!({"name": "src/*.rs"}), &["src/thread.rs"]),
        (json!({"name": "app/ma"}), &["src/app/main.rs"]),
        (json!({"name": "src/app/main.rs", "path": "src"}), &["src/app/main.rs"]),
        (json!({"name": "./src/app/main.rs"}), &["src/app/main.rs"]),
        (json!({"name": home.absolute("project/src/thread.rs")}), &["src/thread.rs"]),
        (json!({"name": "[id].tsx"}), &["src/app/[id].tsx"]),
        (json!({"type": "directory"}), &["src", "src/app"]),
        (json!({"type": "symlink", "path": home.absolute("project/src")}), &["src/loop"]),
        (json!({"name": "app", "type": "file"}), &[]),
    ];
    for (arguments, expected) in cases {
        assert_eq!(names(&mut fs, "find", arguments.clone()), expected, "{arguments}");
    }
    fs.call("find", json!({"name": "[a"})).assert_tool_error("no valid glob");
}

#[test]
fn walks_skip_what_git_ignores_and_say_so() {
    let ignore = "\u{FEFF}*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n# note\r\nsrc/**/gen\r\n";
    let paths = "a.log keep.log top src/top src/b.log src/build/x src/c/gen src/again.log src/build.rs private";
    let files: Vec<_> = paths.split(' ').map(|path| (path, "")).collect();
    let home = project(&[&files[..], &[(".gitignore", ignore), ("src/.gitignore", "!again.log")]].concat());
    home.write(".config/git/ignore", "*.swp\n");
    home.sh("git init -q && echo private >.git/info/exclude && touch src/a.swp");
    let mut fs = home.fs();
    let of_git = |below: &str| home.sh(&format!("git ls-files --others --exclude-standard {below}"));
    for path in [".", "src"] {
        assert_eq!(names(&mut fs, "find", json!({"type": "file", "path": path})).join("\n") + "\n", of_git(path));
    }
    assert_contains(fs.call("list", json!({})).texts()[1], "a.log, private, top; no_ignore=true");
    let everything = names(&mut fs, "list", json!({"no_ignore": true}));
    assert_eq!(everything, [".git", ".gitignore", "a.log", "keep.log", "private", "src", "top"]);
    assert_eq!(names(&mut fs, "list", json!({"path": "src/build"})), ["x"]);

    home.write("project/.ignore", "keep.log\n");
    home.sh("git init -q nested && touch nested/own.log");
    assert_eq!(names(&mut fs, "find", json!({"name": "*.log"})), ["nested/own.log", "src/again.log"]);
}

/// The pages of a listing, following its cursors.
fn pages(fs: &mut Session, tool: &str, mut arguments: Value) -> Vec<String> {
    let mut pages = Vec::new();
    loop {
        let reply = fs.call(tool, arguments.clone());
        assert!(reply.text().len() <= 48_000);
        pages.push(reply.texts()[0].to_owned());
        let Some((_, cursor)) = reply.texts().get(1).and_then(|note| note.split_once("cursor=")) else { return pages };
        arguments["cursor"] = cursor.trim_end_matches("]\n").into();
    }
}

#[test]
fn pages_repeat_nothing_and_miss_nothing() {
    let home = project(&[]);
    let mut paths: Vec<_> = (0..1500).map(|n| format!("d{}/e{}/{}{n}", n % 7, n % 13, "x".repeat(60))).collect();
    paths.iter().for_each(|path| home.write(format!("project/{path}"), ""));
    paths.sort_by(|one, other| one.split('/').cmp(other.split('/')));
    let mut fs = home.fs();
    let by_budget = pages(&mut fs, "find", json!({"type": "file"}));
    assert!(by_budget.len() > 1);
    assert!(by_budget.concat() == paths.iter().map(|path| format!("file\t0\t{path}\n")).collect::<String>());

    let by_limit = pages(&mut fs, "list", json!({"depth": 2, "limit": 5}));
    assert_eq!(by_limit.len(), (7 + 7 * 13usize).div_ceil(5));
    assert_eq!(by_limit.concat(), fs.call("list", json!({"depth": 2})).text());
}

#[test]
fn a_cursor_outlives_its_server_and_its_entry_but_not_its_question() {
    let home = project(&[("a", ""), ("b", ""), ("c", "")]);
    let first = home.fs().call("list", json!({"limit": 1})).text();
    let cursor = first.split_once("cursor=").unwrap().1.trim_end_matches("]\n");
    home.sh("rm b");
    let mut fs = home.fs();
    assert_eq!(names(&mut fs, "list", json!({"cursor": cursor})), ["c"]);
    fs.call("find", json!({"cursor": cursor})).assert_tool_error("other arguments");
    fs.call("list", json!({"cursor": "page 2"})).assert_tool_error("not one of ours");
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_found() {
    let home = Home::unprivileged();
    for path in ["closed/a", "open/a", "open/secret"] {
        home.write(format!("project/{path}"), "text\n");
    }
    set_mode(&home, "closed", 0);
    set_mode(&home, "open/secret", 0);
    let mut fs = home.fs();
    let reply = fs.call("find", json!({"name": "a"}));
    assert_eq!(reply.texts(), ["file\t5\topen/a\n", "[closed: Permission denied]\n"]);
    let found = fs.call("grep", json!({"pattern": "text"})).object();
    assert_eq!(found["stdout"], "open/a:1:text\n");
    assert_eq!(found["stderr"], "closed: Permission denied; open/secret: Permission denied\n");
}

#[test]
fn braces_and_named_classes_mean_what_they_do_to_git_and_to_a_shell() {
    let files = ["a.js", "{{name}}", "name", "v1", "vx", "env", "env.local", "b.tmp"];
    let home = project(&files.map(|path| (path, "")));
    home.write("project/.gitignore", "*.{js,map}\n{{name}}\nv[[:digit:]]\n.*\n");
    home.write("project/.ignore", "*.{tmp,bak}\n");
    let mut fs = home.fs();
    assert_eq!(names(&mut fs, "find", json!({"name": "*"})), ["a.js", "env", "env.local", "name", "vx"]);
    assert_eq!(names(&mut fs, "find", json!({"name": "en?{,.local}"})), ["env", "env.local"]);
}

#[test]
fn an_ignore_file_that_is_too_large_for_one_matcher_still_counts() {
    need_level_1!();
    let home = project(&[("a.log", ""), ("keep.log", "")]);
    let filler: String = (0..2000).map(|number| format!("{number}{}\n", "*x?".repeat(30))).collect();
    home.write("project/.gitignore", format!(".*\n*.log\n{filler}!keep.log\n"));
    assert_eq!(names(&mut home.fs(), "find", json!({"name": "*"})), ["keep.log"]);
}

#[test]
fn brackets_in_an_ignore_file_mean_what_they_do_to_git() {
    let home = project(&["d/a", "d/a1", "b]", "b-", "bc", "c!"].map(|path| (path, "")));
    home.write("project/.gitignore", "*[!a-z]*\n!b[\\]x]\n!c[[:punct:]]\n");
    assert_eq!(names(&mut home.fs(), "find", json!({"name": "*"})), ["b]", "bc", "c!", "d", "d/a"]);
}

#[test]
fn only_spaces_are_dropped_from_the_end_of_a_pattern_as_in_git() {
    let home = project(&["Icon/a", "Icon\r", "tab", "spaced", "last"].map(|path| (path, "")));
    home.write("project/.gitignore", "Icon\r\r\ntab\t\nspaced  \r\n.*\n!\nlast\r");
    assert_eq!(home.sh("git init -q && git ls-files --others --exclude-standard"), "Icon/a\ntab\n");
    assert_eq!(names(&mut home.fs(), "find", json!({"type": "file"})), ["Icon/a", "tab"]);
}

#[test]
fn a_linked_worktree_has_the_excludes_of_its_repository() {
    let home = Home::create();
    init_repository(&home);
    home.sh("echo private >.git/info/exclude && git worktree add -q ../tree && touch ../tree/private");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "tree"]);
    assert_eq!(names(&mut fs, "list", json!({})), ["a.txt"]);
}

#[test]
fn braces_of_any_depth_do_not_end_the_worker() {
    let deep = format!("{}*{}", "{x,".repeat(20_000), "}".repeat(20_000));
    let home = project(&[("a", ""), (".ignore", &format!("{deep}\n.*\n"))]);
    let mut fs = home.fs();
    fs.call("find", json!({"name": deep})).assert_tool_error("its braces nest too deeply");
    assert_eq!(names(&mut fs, "list", json!({})), ["a"]);
}

#[test]
fn odd_patterns_mean_what_they_do_to_git() {
    let home = project(&["[a", "d/e/f/deep", "g/kept"].map(|path| (path, "")));
    home.write("project/.gitignore", ".*\n[a\nd/***/deep\n**//\ng\\/\n");
    assert_eq!(home.sh("git init -q && git ls-files --others --exclude-standard"), "[a\ng/kept\n");
    assert_eq!(names(&mut home.fs(), "find", json!({"type": "file"})), ["[a", "g/kept"]);
}
