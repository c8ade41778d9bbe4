//! What commands ask of the rules, and what a prompt is told.

use super::*;

fn under_rules(home: &Home, rules: &str) -> Session {
    home.rules("fs-default", rules);
    home.spawn("mcp-fs", &["--stdio", "project"])
}

fn allow(subject: &str) -> String {
    format!("[rule]\ndecision=allow\naction=exec\nsandbox-grants=workdir-read\nmatch.subject={subject}\n")
}

/// The request that a permission helper gets for this call.
fn prompt_for(home: &Home, tool: &str, arguments: Value) -> Value {
    let helper = home.script("helper", "#!/bin/sh\ncat > ~/request; echo '{\"decision\":\"deny-once\"}'\n");
    let mut command = home.command("mcp-fs", &["--stdio", "--ask", "helper", "project"]);
    let mut fs = Session::open(command.env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", helper), Revision::V2025_11);
    fs.call(tool, arguments).assert_tool_error("Permission denied");
    serde_json::from_str(&home.read("request")).unwrap()
}

#[test]
fn each_offered_scope_allows_what_it_says() {
    let home = Home::create();
    let request = prompt_for(&home, "exec", json!({"argv": ["echo", "a b", "c"]}));
    let subject = &request["dimensions"]["subject"];
    assert_eq!(subject["value"], r#"["echo","a b","c"]"#);
    let calls = [
        json!({"argv": ["echo", "a b", "c"]}),
        json!({"argv": ["echo", "a b", "d"]}),
        json!({"argv": ["echo", "a bc"]}),
        json!({"argv": ["echo", "a b", "c"], "env": {"A": "1"}}),
    ];
    for (index, choice) in subject["choices"].as_array().unwrap().iter().enumerate() {
        let mut fs = under_rules(&home, &allow(choice["match"].as_str().unwrap()));
        let allowed = calls.clone().map(|call| !fs.call("exec", call).is_error());
        assert_eq!(allowed, [0, 1, 2, 3].map(|call| call <= index), "{choice}");
    }
}

#[test]
fn a_rule_can_allow_one_environment_and_variables_escape_no_denial() {
    let home = Home::create();
    let deny = "[rule]\ndecision=deny\naction=exec\nmatch.subject=^\\[\"false\"\nmessage=not that\n";
    let mut fs = under_rules(&home, &format!("{deny}{}", allow(r#"^\{"A":"1"\} "#)));
    run(&mut fs, "exec", json!({"argv": ["true"], "env": {"A": "1"}})).output();
    fs.call("exec", json!({"argv": ["true"], "env": {"A": "1", "B": "2"}})).assert_tool_error("Permission denied");
    fs.call("exec", json!({"argv": ["false"], "env": {"A": "1"}})).assert_tool_error("not that");
}

#[test]
fn a_prompt_shows_directory_variables_and_input() {
    let home = Home::create();
    let arguments = json!({"argv": ["sh"], "cwd": "sub", "env": {"A": "1"}, "stdin": "rm x\n", "reason": "to tidy", "timeout": 301});
    let request = prompt_for(&home, "exec", arguments);
    for part in ["to tidy", &home.absolute("project/sub"), "A=1"] {
        assert_contains(&request.to_string(), part);
    }
    assert_eq!(request["details"]["View stdin"], "rm x\n");
    assert_eq!(request["sandbox_grants"], json!(["long-running", "workdir-read"]));
    let binary = prompt_for(&home, "exec", json!({"argv": ["sh"], "stdin": "/2E=", "stdin_encoding": "base64"}));
    assert_eq!(binary["details"]["View stdin"], "2 bytes:\n\\xffa");
}

#[test]
fn however_a_command_is_spelled_its_grants_bound_it() {
    let home = Home::create();
    home.write("project/keep", "");
    let mut fs = under_rules(&home, &allow("^"));
    for arguments in [json!({"argv": ["sh", "-c", "true\n'r'm keep"]}), json!({"argv": ["sh"], "stdin": "rm keep"})] {
        run(&mut fs, "exec", arguments).assert_failed("Read-only");
    }
    fs.try_sh(WRITE, "rm keep").assert_tool_error("Permission denied");
    fs.call("exec", json!({"argv": ["true"], "timeout": 301})).assert_tool_error("long-running");
    assert!(home.exists("project/keep"));
}

#[test]
fn version_control_tools_ask_by_action_and_backend() {
    let home = Home::create();
    for (tool, backend, grants) in [
        ("vcs-diff", "git", json!(["workdir-read"])),
        ("vcs-status", "svn", json!(["workdir-read"])),
        ("vcs-log", "svn", json!(["ssh-agent", "workdir-read"])),
        ("vcs-status", "cvs", json!(["ssh-agent", "workdir-read"])),
    ] {
        let request = prompt_for(&home, tool, json!({"backend": backend}));
        assert_eq!((&request["action"], &request["sandbox_grants"]), (&json!(tool), &grants));
        assert_eq!(request["dimensions"]["subject"]["value"], backend);
    }
}

#[test]
fn a_prompt_names_the_workdir_once_whatever_the_grants() {
    let home = Home::create();
    for grant in ["network:example.org", "world-read", "workdir-read"] {
        let request = prompt_for(&home, "exec", json!({"argv": ["true"], "sandbox_grants": [grant]}));
        assert_eq!(request["dimensions"]["workdir"].is_object(), grant == "workdir-read");
        assert_eq!(request.to_string().matches("Workdir").count(), 1, "{request}");
        assert_contains(&request.to_string(), &home.absolute("project"));
    }
}
