//! What rules, hiding and workdirs keep from a caller.

use super::*;
use crate::ask::rig::Script;
use crate::http::rig::{Listening, Post, TOKEN};

#[test]
fn the_tools_have_the_originals_names_and_read_only_removes_those_that_write() {
    let home = Home::create();
    let reading = "context_pack context_search gh_get_issue gh_list_issues gh_list_pulls repo_list repo_read \
                   sessionlog_query sync_run sync_status todo_get todo_list";
    let writing = "gh_comment_issue gh_comment_pull gh_create_issue repo_write sessionlog_submit todo_create \
                   todo_delete todo_update";
    for (options, expected) in [(&[][..], format!("{reading} {writing}")), (&["--read-only"], reading.into())] {
        let (mut names, mut expected) = (serve(&home, options).tool_names(), expected.split(' ').collect::<Vec<_>>());
        names.retain(|name| name != "meta-instructions");
        names.sort();
        expected.sort_unstable();
        assert_eq!(names, expected);
    }
}

#[test]
fn hidden_files_reach_neither_the_index_nor_a_result() {
    let home = Home::create();
    for path in ["project/open", "project/key.pem", "project/private/a", ".ssh/id", "elsewhere"] {
        home.write(path, format!("marker in{}", path.replace(['/', '.'], "")));
    }
    home.symlink("key.pem", "project/link");
    home.symlink("../elsewhere", "project/out");
    home.rules(
        "context-default",
        &format!("[rule]\naction=read\ndecision=deny\npath={}\n", home.absolute("project/private")),
    );
    let mut server = serve(&home, &["-s", "hide.keys=*.pem"]);
    assert_eq!(found(&mut server, "marker"), ["open"]);
    let index = String::from_utf8_lossy(&home.read_bytes(kept(&home, "index-default.db"))).into_owned();
    assert_eq!(index.matches("marker in").count(), 1);
    assert_eq!(each(&server.call("repo_list", json!({})).object()["entries"], "name"), ["link", "open", "out"]);
    for path in ["key.pem", "link", "private/a", "out", "../elsewhere", &home.absolute(".ssh/id")] {
        assert_lacks(&server.call("repo_read", json!({"path": path})).error_text(), "marker");
        assert!(server.call("repo_write", json!({"path": path, "content": ""})).is_error());
    }
    let mut of_home = home.spawn("mcp-context", &["--stdio", "--auto-allow", "*", "."]);
    assert!(!found(&mut of_home, "marker").contains(&".ssh/id".into()));
}

#[test]
fn what_becomes_hidden_leaves_the_index() {
    let home = Home::create();
    home.write("project/a", "marker");
    home.write("project/b", "marker");
    let mut server = serve(&home, &[]);
    assert_eq!(found(&mut server, "marker"), ["a", "b"]);
    assert_eq!(found(&mut serve(&home, &["-s", "hide.a=a"]), "marker"), ["b"]);
    home.rules(
        "context-default",
        &format!("[rule]\naction=read\ndecision=deny\npath={}\n", home.absolute("project/b")),
    );
    assert_eq!(found(&mut server, "marker"), ["a"]);
}

#[test]
fn workspaces_never_see_each_others_data() {
    let home = Home::create();
    home.write("other/theirs", "marker");
    let mut server = serve(&home, &["other"]);
    let log = json!({"sourceType": "me", "sessionId": "1", "title": "marker"}).to_string();
    server.call("sessionlog_submit", json!({"workdir": "other", "json": log})).assert_ok();
    server.call("todo_create", json!({"workdir": "other", "title": "marker", "section": "a"})).assert_ok();
    for (workdir, count) in [("other", 1), ("project", 0)] {
        let result = server.call("context_search", json!({"workdir": workdir, "query": "marker"})).object();
        assert_eq!(each(&result["chunks"], "path").len(), 3 * count);
        for tool in ["todo_list", "sessionlog_query"] {
            assert_eq!(server.call(tool, json!({"workdir": workdir})).object()["totalCount"], count);
        }
    }
    server.call("repo_read", json!({"workdir": "project", "path": "../other/theirs"})).assert_tool_error("outside");
    server.call("todo_list", json!({})).assert_tool_error("several workdirs");
}

#[test]
fn a_rule_for_reading_allows_nothing_else() {
    let home = Home::create();
    home.rules("context-default", "[rule]\naction=read\ndecision=allow\nsandbox-grants=workdir-read\n");
    let mut server = home.spawn("mcp-context", &["--stdio", "-s", "github_repo=o/r", "project"]);
    for tool in ["todo_list", "repo_list", "sync_run", "sync_status", "sessionlog_query"] {
        server.call(tool, json!({})).assert_ok();
    }
    for (tool, arguments, action) in [
        ("todo_create", json!({"title": "x", "section": "a"}), "write"),
        ("repo_write", json!({"path": "a", "content": "x"}), "write"),
        ("sessionlog_submit", json!({"json": r#"{"sourceType": "a", "sessionId": "b"}"#}), "write"),
        ("gh_list_issues", json!({}), "github-read"),
        ("sync_run", json!({"github": "fetch"}), "github-read"),
        ("gh_create_issue", json!({"title": "x"}), "github-write"),
    ] {
        server.call(tool, arguments).assert_tool_error("Permission denied");
        let record = home.audit().into_iter().rfind(|record| record["decision"] == "deny").unwrap();
        assert_eq!([&record["tool"], &record["action"]], [tool, action]);
        assert_lacks(&record["grants"].to_string(), "protected");
    }
    assert_eq!(home.sh("ls -A"), "");
    server.call("repo_write", json!({"path": ".mcp.json", "content": ""})).assert_tool_error("protected-write");
}

#[test]
fn a_prompt_shows_the_diff_and_a_later_change_of_the_file_is_not_lost() {
    let home = Home::create();
    let old = "a:\n  low-priority:\n  - id: A\n    done: false\n";
    let mut script = Script::new(&home);
    let mut server = script.serve(home.command("mcp-context", &["--stdio", "--ask", "helper", "project"]));
    for (meanwhile, expected) in [(old.into(), Some("true")), (format!("{old}# mine\n"), None)] {
        home.write(TODO, old);
        let call = server.begin_call("todo_update", json!({"id": "A", "done": true}));
        let asked = script.next();
        assert_contains(&asked.request.to_string(), "-    done: false\\n+    done: true");
        home.write(TODO, &meanwhile);
        asked.allow_once();
        assert_eq!(server.reply(call).is_error(), expected.is_none());
        assert_eq!(home.read(TODO), meanwhile.replace("false", expected.unwrap_or("false")));
    }
}

#[test]
fn the_json_api_is_the_rest_interface() {
    let home = Home::create();
    let options = ["--bind", "127.0.0.1:0", "-s", &format!("tokens={TOKEN}"), "--auto-allow", "*", "project"];
    let server = Listening::start(&mut home.command("mcp-context", &options));
    let post = |tool: &str, body: Value| server.ask(&Post::json(&format!("/{TOKEN}/api/{tool}"), body)).json();
    assert_eq!(post("todo_create", json!({"title": "Bake bread", "section": "app"}))["item"]["id"], "APP-001");
    assert_eq!(post("context_search", json!({"query": "bread"}))["sourceKeys"], json!(["docs/Project/TODO.yaml"]));
}

#[test]
fn the_owner_can_undo_a_write() {
    let home = Home::create();
    let old = "a:\n  low-priority:\n  - id: A # mine\n";
    home.write(TODO, old);
    let mut server = serve(&home, &[]);
    let replacing = json!({"path": "docs/Project/TODO.yaml", "content": ""});
    for (tool, arguments) in [("todo_delete", json!({"id": "A"})), ("repo_write", replacing)] {
        server.call(tool, arguments).assert_ok();
        let listed = home.command("anyevent-mcp", &["changes"]).run().stdout;
        let id = listed.lines().find(|line| line.contains(tool)).expect(&listed).split_whitespace().next().unwrap();
        home.command("anyevent-mcp", &["undo", id]).run().assert_success();
        assert_eq!(home.read(TODO), old);
    }
}

#[test]
fn a_rule_for_writing_does_not_let_a_caller_choose_the_repository() {
    let home = Home::create();
    home.rules("context-default", "[rule]\naction=write\ndecision=allow\nsandbox-grants=workdir-write\n");
    let mut server = home.spawn("mcp-context", &["--stdio", "project"]);
    for path in [".git", ".git/config"] {
        server.call("repo_write", json!({"path": path, "content": "x"})).assert_tool_error("protected-write");
    }
}
