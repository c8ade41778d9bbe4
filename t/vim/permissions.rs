//! Actions, scopes and hidden files.

use super::rig::Rig;
use crate::support::{Example, Home, Value, assert_contains, assert_lacks, json, wait_for};

fn rule(decision: &str, action: &str, scope: &str) -> String {
    format!("[rule]\ndecision = {decision}\naction = {action}\nsandbox-grants =\n{scope}\n")
}

fn is_denied(rig: &mut Rig, tool: &str, arguments: Value) -> bool {
    let reply = rig.call(tool, arguments);
    reply.is_error() && reply.error_text().starts_with("Permission denied")
}

#[test]
fn no_action_implies_another() {
    need_programs!("vim");
    let mut rig = Rig::with(Home::create(), "vim", &[]);
    let stale = json!({"buffer": 1, "expected_changedtick": 999});
    let with = |more: Value| {
        Value::from_iter([stale.clone(), more].into_iter().flat_map(|it| it.as_object().unwrap().clone()))
    };
    let calls = [
        ("read", "state", json!({})),
        ("read", "read-lines", json!({"buffer": 1, "ranges": ["%"]})),
        ("read", "grep", json!({"pattern": "o"})),
        ("read", "diagnostics", json!({})),
        ("open", "open", json!({"path": "b.txt"})),
        ("write", "apply-diff", with(json!({"diff": "@@ -0 @@\n+x\n"}))),
        ("write", "substitute", with(json!({"range": "%", "pattern": "o", "replacement": ""}))),
        ("write", "undo", stale.clone()),
        ("write", "redo", stale.clone()),
        ("write", "set-cursor", with(json!({"line": 1}))),
        ("save", "save", stale.clone()),
        ("exec", "ex", json!({"command": "echo"})),
    ];
    for allowed in ["read", "open", "write", "save", "exec"] {
        rig.home.rules("vim-default", &rule("allow", allowed, ""));
        for (action, tool, arguments) in &calls {
            assert_eq!(is_denied(&mut rig, tool, arguments.clone()), *action != allowed, "{tool} under {allowed}");
        }
        assert_eq!(rig.server.call("targets", json!({})).is_error(), allowed != "read");
    }
}

#[test]
fn subjects_name_the_editor_and_the_command() {
    need_programs!("vim");
    let mut rig = Rig::with(Home::create(), "vim", &[]);
    let exact = rule("allow", "exec", r#"match.subject = ex:"ed":"echo 1""#);
    rig.home.rules("vim-default", &(exact + &rule("allow", "read", "match.subject = target:other")));
    rig.edit("ex", 1, json!({"command": "echo 1"})).assert_ok();
    assert!(is_denied(&mut rig, "ex", json!({"command": "echo 1|1delete"})) && is_denied(&mut rig, "state", json!({})));
    assert_eq!(rig.lines(1), "one two three four five");
    rig.home.rules("vim-default", &(rule("deny", "^", "match.subject = target:ed") + &rule("allow", "^", "")));
    assert!(is_denied(&mut rig, "ex", json!({"command": "echo 1"})));
}

#[test]
fn an_approval_is_for_the_directory_that_its_prompt_shows() {
    need_programs!("vim");
    let home = Home::create();
    home.settings("[global]\napprove_yes = true\n");
    let mut rig = Rig::with(home, "vim", &["--ask", "queue", "-s", "call_wait=90"]);
    let id = rig.server.begin_call("open", json!({"target": "ed", "path": "src/b.txt"}));
    let pending = wait_for("the request", || {
        serde_json::from_str::<Value>(&rig.home.run("anyevent-mcp", &["pending", "--json"]).stdout).ok()
    });
    assert_eq!(rig.editor.eval("bufnr('$')"), 1);
    let approval = rig.home.run("anyevent-mcp", &["approve", pending["id"].as_str().unwrap(), "--always", "--yes"]);
    approval.assert_success();
    assert_contains(&pending.to_string(), "open src/b.txt");
    rig.server.reply(id).assert_ok();
    let saved =
        wait_for("the rule", || std::fs::read_to_string(rig.home.config_dir().join("rules/vim-default.ini")).ok());
    assert_contains(&saved, &format!("{}/\n", rig.home.absolute("project/src")));
    assert_contains(&saved, "target:ed");
    rig.call("open", json!({"path": "src/c.txt"})).assert_ok();
}

#[test]
fn the_rules_in_the_manual_keep_open_and_save_within_a_project() {
    need_programs!("vim");
    let home = Home::create();
    let rules = Example::at("mcp-vim.md#permissions").with("/home/alice/src/project", home.absolute("project"));
    home.rules("vim-default", &rules);
    home.write("project-2/b.txt", "b\n");
    home.symlink("../project-2", "project/link");
    let mut rig = Rig::with(home, "vim", &[]);
    let inside = rig.open("deep/er/c.txt", "c\n");
    for path in ["../project-2/b.txt", "link/b.txt", "link/../d.txt", &rig.home.absolute("d.txt")] {
        assert!(is_denied(&mut rig, "open", json!({"path": path})), "{path}");
    }
    rig.editor.run("badd link/b.txt | call bufload(bufnr('$'))");
    let outside = rig.editor.eval("bufnr('$')").as_u64().unwrap();
    for buffer in [inside, outside] {
        rig.patch(buffer, "@@ -0 @@\n+top\n").assert_ok();
        assert_eq!(rig.edit("save", buffer, json!({})).is_error(), buffer == outside);
    }
    assert_eq!([rig.home.read("project/deep/er/c.txt"), rig.home.read("project-2/b.txt")], ["top\nc\n", "b\n"]);
    rig.editor.run("cd ../project-2");
    assert!(is_denied(&mut rig, "open", json!({"path": "b.txt"})));
}

in_both_editors!(
    hidden_files_stay_hidden_although_the_user_has_them_open,
    what_mcp_fs_protects_changes_only_with_the_grant,
    commit_messages_and_a_clients_worktree_need_no_grant,
    an_edit_of_a_protected_file_asks_unless_edits_are_denied,
);

fn commit_messages_and_a_clients_worktree_need_no_grant(program: &str) {
    need_programs!("git");
    let home = Home::create();
    home.sh("git init -q; git -c user.name=a -c user.email=a@example.com commit -qm first --allow-empty
        git worktree add -q .claude/worktrees/w; ln -s hooks/post-merge .git/SQUASH_MSG");
    let rules = Example::at("mcp-vim.md#permissions").with("/home/alice/src/project", home.absolute("project"));
    home.rules("vim-default", &rules);
    let mut rig = Rig::with(home, program, &[]);
    for path in [
        ".git/COMMIT_EDITMSG",
        ".git/MERGE_MSG",
        ".git/TAG_EDITMSG",
        ".git/worktrees/w/COMMIT_EDITMSG",
        ".claude/worktrees/w/src/b.txt",
    ] {
        let buffer = rig.open(path, "old\n");
        rig.patch(buffer, "@@ -0 @@\n+new\n").assert_ok();
        rig.edit("save", buffer, json!({})).assert_ok();
        assert_eq!(rig.home.read(format!("project/{path}")), "new\nold\n");
    }
    for path in [
        ".git/rebase-merge/git-rebase-todo",
        ".git/hooks/COMMIT_EDITMSG",
        ".git/SQUASH_MSG",
        ".claude/settings.json",
        ".claude/worktrees/none/b.txt",
        ".claude/worktrees/w/.claude/settings.json",
    ] {
        let buffer = rig.open(path, "old\n");
        rig.patch(buffer, "@@ -0 @@\n+new\n").assert_tool_error("Permission denied");
    }
    // netrw writes such a buffer to the file that its URL names.
    rig.editor
        .run(&format!("enew | setlocal noswapfile | file file://{}", rig.home.absolute("project/.git/hooks/pre-push")));
    let buffer = rig.editor.eval("bufnr('%')").as_u64().unwrap();
    rig.patch(buffer, "@@ -0 @@\n+new\n").assert_tool_error("Permission denied");
}

fn an_edit_of_a_protected_file_asks_unless_edits_are_denied(program: &str) {
    let home = Home::create();
    home.settings("[global]\napprove_yes = true\n");
    home.rules("vim-default", &rule("allow", "^", ""));
    let mut rig = Rig::with(home, program, &["--ask", "queue", "-s", "call_wait=90"]);
    let buffer = rig.open(".mcp.json", "{}\n");
    let diff = "@@ -1 @@\n-{}\n+[]\n";
    let edit = json!({"target": "ed", "buffer": buffer, "diff": diff, "expected_changedtick": rig.tick(buffer)});
    let call = rig.server.begin_call("apply-diff", edit);
    let pending = wait_for("the request", || {
        serde_json::from_str::<Value>(&rig.home.run("anyevent-mcp", &["pending", "--json"]).stdout).ok()
    });
    let id = pending["id"].as_str().unwrap();
    let shown = rig.home.run("anyevent-mcp", &["pending", id]).stdout;
    ["protected-write", "project/.mcp.json", "+[]"].iter().for_each(|part| assert_contains(&shown, part));
    assert_eq!(rig.lines(buffer), "{}");
    rig.home.run("anyevent-mcp", &["approve", id, "--yes"]).assert_success();
    rig.server.reply(call).assert_ok();
    assert_eq!(rig.lines(buffer), "[]");
    rig.home.rules("vim-default", &rule("deny", "write", ""));
    rig.edit("undo", buffer, json!({})).assert_tool_error("Permission denied");
}

fn what_mcp_fs_protects_changes_only_with_the_grant(program: &str) {
    need_programs!("git");
    let home = Home::create();
    home.sh("git init -q; git config core.hooksPath checks; ln -s .git/hooks/pre-push link");
    let plain = rule("allow", "^", "");
    home.rules("vim-default", &plain);
    let mut rig = Rig::with(home, program, &[]);
    // As under 'autochdir', the editor's own directory makes nothing below it ordinary.
    rig.editor.run("cd .git");
    for path in [".git/hooks/post-merge", "link", "checks/pre-commit", ".mcp.json", "../.gitconfig"] {
        let path = format!("project/{path}");
        rig.home.write(&path, "# old\n");
        let buffer = rig.call("open", json!({"path": rig.home.absolute(&path)})).object()["buffer"].as_u64().unwrap();
        rig.editor.run(&format!("call setbufline({buffer}, 1, '# mine')"));
        for (tool, arguments) in [
            ("apply-diff", json!({"diff": "@@ -0 @@\n+run\n"})),
            ("substitute", json!({"range": "%", "pattern": "#", "replacement": ""})),
            ("undo", json!({})),
            ("save", json!({})),
        ] {
            rig.edit(tool, buffer, arguments).assert_tool_error("Permission denied");
        }
        assert_eq!((rig.lines(buffer), rig.home.read(&path)), (json!("# mine"), "# old\n".into()));
        rig.home.rules("vim-default", &plain.replace("sandbox-grants =", "sandbox-grants = protected-write"));
        rig.patch(buffer, "@@ -0 @@\n+# new\n").assert_ok();
        rig.edit("save", buffer, json!({})).assert_ok();
        assert_eq!(rig.home.read(&path), "# new\n# mine\n");
        rig.home.rules("vim-default", &plain);
    }
    rig.patch(1, "@@ -0 @@\n+top\n").assert_ok();
    rig.edit("save", 1, json!({})).assert_ok();
}

fn hidden_files_stay_hidden_although_the_user_has_them_open(program: &str) {
    let home = Home::create();
    home.settings("[program mcp-vim]\nhide.env = *.env\n");
    home.symlink(home.path("dotfiles/rules.ini"), home.config_dir().join("rules/vim-default.ini"));
    home.write(
        "dotfiles/rules.ini",
        format!("[rule]\ndecision=deny\naction=read\npath={}\n", home.absolute("private")),
    );
    home.symlink("../.ssh/id", "project/link");
    let secrets = [".ssh/id", "project/x/a.env", "private/a", ".local/state/anyevent-mcp/a"];
    secrets.iter().for_each(|path| home.write(path, "secret\n"));
    let mut rig = Rig::with(home, program, super::rig::ALLOW_ALL);
    for path in secrets.into_iter().chain(["project/link", ".config/anyevent-mcp/new.ini", "dotfiles/rules.ini"]) {
        assert!(is_denied(&mut rig, "open", json!({"path": format!("../{path}")})), "{path}");
    }
    assert_eq!(rig.editor.eval("bufnr('$')"), 1);
    rig.editor.type_keys(":set hidden\r:e ../private/a\r:e x/a.env\r:e ../dotfiles/rules.ini\r:e link\r");
    rig.editor.type_keys(":vimgrep /secret/j link x/a.env\rV\x1b");
    for buffer in 2..=5 {
        assert!(is_denied(&mut rig, "read-lines", json!({"buffer": buffer, "ranges": ["%"]})));
        assert!(is_denied(&mut rig, "grep", json!({"buffers": [1, buffer], "pattern": "."})));
        rig.patch(buffer, "@@ -0 @@\n+x\n").assert_tool_error("Permission denied");
        rig.edit("save", buffer, json!({})).assert_tool_error("Permission denied");
    }
    for (tool, arguments) in [("state", json!({})), ("diagnostics", json!({})), ("grep", json!({"pattern": "."}))] {
        let text = rig.call(tool, arguments).text();
        ["secret", "a.env", "private", "link", "rules"].iter().for_each(|part| assert_lacks(&text, part));
    }
}
