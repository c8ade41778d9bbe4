//! A first server under a saved read-only policy, step by step.

use crate::support::{Home, assert_contains, json};

#[test]
fn a_read_only_policy_lets_a_model_explore_and_nothing_more() {
    let home = Home::create();
    home.write("project/README", "A small project.\n");
    home.write("project/src/main.c", "int main(void) {\n    /* TODO: parse options */\n}\n");
    home.sh("git init -q");
    let project = home.absolute("project");
    let allow = |action| {
        format!("[rule]\ndecision=allow\naction={action}\nmatch.workdir={project}\nsandbox-grants=workdir-read\n\n")
    };
    home.rules("fs-code", &format!("{}{}[rule]\ndecision=deny\naction=exec\n", allow("inspect"), allow("read")));
    let before = home.snapshot("project");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--name", "code", &project]);

    let overview = fs.call("workdirs", json!({})).object();
    assert_eq!(overview["workdirs"], json!({"1": project}));
    assert_eq!(overview["workdir_vcs"][&project], json!(["git"]));
    assert!(overview["sandbox_grants"]["workdir-read"].is_string() && overview["mounts"].is_array());
    assert!(overview["runtime_paths"].as_array().unwrap().contains(&json!("/usr")));
    assert_contains(&fs.call("list", json!({})).text(), "\tREADME\n");
    assert_eq!(fs.call("file-read", json!({"path": "README"})).object()["text"], "A small project.\n");

    assert_contains(&fs.call("find", json!({"name": "main"})).text(), "\tsrc/main.c\n");
    assert_eq!(
        fs.call("grep", json!({"pattern": "TODO"})).object()["stdout"],
        "src/main.c:2:    /* TODO: parse options */\n"
    );
    let lines = fs.call("read-lines", json!({"path": "src/main.c", "ranges": ["1"], "linenums": true}));
    assert_eq!(lines.texts(), ["[range=1]", "1:int main(void) {\n"]);

    fs.call("exec", json!({"argv": ["ls"], "reason": "to look"})).assert_tool_error("fs-code.ini:13");
    fs.call("file-write", json!({"path": "README", "text": ""})).assert_tool_error("nobody");
    fs.call("path-op", json!({"path": "README", "unlink": true})).assert_tool_error("nobody");
    fs.call("vcs-status", json!({"backend": "git"})).assert_tool_error("nobody");
    fs.call("file-read", json!({"path": "/etc/passwd"})).assert_tool_error("world-read");
    assert!(fs.close_stdin_and_wait().success());
    assert_eq!(home.snapshot("project").changes_since(&before), [""; 0]);
    assert!(!home.exists(home.config_dir().join("global.ini")));
}
