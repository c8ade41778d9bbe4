//! The real gh, against a stand-in for GitHub.

use super::hub::Hub;
use super::*;

macro_rules! need_gh {
    () => {
        need_level_1!();
        need_programs!("gh", "git");
    };
}

fn sync(server: &mut Session, mode: &str) -> Value {
    server.call("sync_run", json!({"github": mode})).object()["github"].clone()
}

/// A home in which issue 1 and its to-do agree.
fn in_step() -> (Home, Hub, Session) {
    let home = Home::create();
    let hub = Hub::start(&home);
    hub.add(json!({"title": "Crash", "body": "Steps:\r\n\r\n1. Start\r\n"}));
    let mut server = hub.serve(&home, &[]);
    assert_eq!(sync(&mut server, "both")["created"], json!(["ISSUE-1"]));
    (home, hub, server)
}

fn todo(server: &mut Session) -> Value {
    server.call("todo_get", json!({"id": "ISSUE-1"})).object()
}

fn update(server: &mut Session, mut fields: Value) {
    fields["id"] = "ISSUE-1".into();
    server.call("todo_update", fields).assert_ok();
}

#[test]
fn issues_and_pulls_are_listed_created_and_commented_on() {
    need_gh!();
    let home = Home::create();
    let hub = Hub::start(&home);
    hub.add(json!({"title": "Old", "state": "closed"}));
    hub.add(json!({"title": "Patch", "pull_request": {}}));
    let mut server = hub.serve(&home, &[]);
    let (title, body) = ("--repo=x {owner} $(id)", "@/etc/passwd\n\"é\"");
    assert_eq!(server.call("gh_create_issue", json!({"title": title, "body": body})).object()["number"], 3);
    server.call("gh_comment_issue", json!({"issueId": "3", "body": "true"})).assert_ok();
    server.call("gh_comment_pull", json!({"prId": 2, "body": "Fine"})).assert_ok();
    server.call("gh_comment_pull", json!({"prId": 3, "body": "x"})).assert_tool_error("use gh_comment_issue");
    assert_eq!(hub.writes().len(), 3);

    let issue = server.call("gh_get_issue", json!({"issueId": 3})).object();
    assert_eq!(
        [&issue["title"], &issue["body"], &issue["labels"][0], &issue["comments"][0]["body"]],
        [title, body, "bug", "true"]
    );
    assert_eq!(each(&server.call("gh_list_issues", json!({"state": "all"})).object()["issues"], "number"), ["3", "1"]);
    let pull = json!({"number": 2, "title": "Patch", "url": hub.issue(2)["html_url"], "state": "open"});
    assert_eq!(server.call("gh_list_pulls", json!({})).object(), json!({"pulls": [pull]}));

    assert_eq!(sync(&mut server, "fetch")["created"], json!([]));
    let hit = &search(&mut server, "fine")["chunks"][0];
    assert_eq!([&hit["sourceType"], &hit["path"]], ["pull", "github.localhost/octo/demo#2"]);
    assert!(!home.exists(TODO));
}

#[test]
fn a_long_discussion_comes_in_pages() {
    need_gh!();
    let home = Home::create();
    let hub = Hub::start(&home);
    hub.add(json!({"title": "Long", "body": "x".repeat(2500)}));
    let mut server = hub.serve(&home, &["-s", "max_result_bytes=4000"]);
    let bodies = ["a", "b", "c"].map(|letter| letter.repeat(1200));
    bodies.iter().for_each(|body| _ = server.call("gh_comment_issue", json!({"issueId": 1, "body": body})).assert_ok());
    let mut page = server.call("gh_get_issue", json!({"issueId": 1})).object();
    let mut got = each(&page["comments"], "body");
    while !page["nextComment"].is_null() {
        page = server.call("gh_get_issue", json!({"issueId": 1, "firstComment": page["nextComment"]})).object();
        got.extend(each(&page["comments"], "body"));
    }
    assert_eq!(got, bodies);
}

#[test]
fn many_issues_come_in_pages_and_are_fetched_once() {
    need_gh!();
    let home = Home::create();
    let hub = Hub::start(&home);
    (1..=330).for_each(|n| {
        hub.add(json!({"title": format!("number{n}"), "state": if n > 250 { "closed" } else { "open" }}))
    });
    let mut server = hub.serve(&home, &[]);
    let first = server.call("gh_list_issues", json!({"limit": 150})).object();
    let rest = server.call("gh_list_issues", json!({"limit": 150, "offset": first["nextOffset"]})).object();
    let numbers = [each(&first["issues"], "number"), each(&rest["issues"], "number")].concat();
    assert_eq!((numbers, &rest["nextOffset"]), ((1..=250).rev().map(|n| n.to_string()).collect(), &Value::Null));

    assert_eq!(sync(&mut server, "from-github")["created"].as_array().unwrap().len(), 250);
    assert_eq!(found(&mut server, "number330"), ["github.localhost/octo/demo#330"]);
    let requests = hub.site.seen().len();
    assert_eq!(sync(&mut server, "both")["created"], json!([]));
    assert_eq!(hub.site.seen().len(), requests + 2, "one for issues and one for comments");
}

#[test]
fn changes_travel_both_ways_and_only_in_the_direction_asked() {
    need_gh!();
    let (home, hub, mut server) = in_step();
    assert_eq!(todo(&mut server)["description"], json!(["Steps:", "", "1. Start"]));
    home.write(TODO, home.read(TODO).replace("title: Crash", "title: Crash # urgent"));
    update(&mut server, json!({"done": true}));
    hub.change(1, json!({"title": "Crash at start"}));

    assert_eq!(sync(&mut server, "from-github")["updatedTodos"], json!(["ISSUE-1"]));
    assert_contains(&home.read(TODO), "title: Crash at start # urgent\n      done: true");
    assert_eq!(hub.writes(), NOTHING);
    hub.change(1, json!({"body": "New steps"}));
    assert_eq!(sync(&mut server, "to-github")["updatedIssues"], json!(["ISSUE-1"]));
    assert_eq!(todo(&mut server)["description"][0], "Steps:");
    hub.change(1, json!({"state": "open"}));
    sync(&mut server, "both");
    let item = todo(&mut server);
    assert_eq!((&item["done"], &item["description"]), (&json!(false), &json!(["New steps"])));
    assert_eq!(hub.writes(), [r#"PATCH issues/1 {"state":"closed"}"#]);
}

#[test]
fn a_conflict_is_reported_until_someone_chooses() {
    need_gh!();
    let (home, hub, mut server) = in_step();
    for (keep, winner) in [("github", "Theirs"), ("todo", "Mine")] {
        update(&mut server, json!({"title": format!("Mine {keep}")}));
        hub.change(1, json!({"title": format!("Theirs {keep}")}));
        let before = (home.read(TODO), hub.issue(1));
        for mode in ["both", "from-github", "to-github"] {
            let conflict =
                json!({"id": "ISSUE-1", "field": "title", "todo": format!("Mine {keep}"), "github": before.1["title"]});
            assert_eq!(sync(&mut server, mode)["conflicts"], json!([conflict]));
        }
        assert_eq!((home.read(TODO), hub.issue(1)), before);
        server.call("sync_run", json!({"github": "both", "issue": 1, "keep": keep})).assert_ok();
        assert_eq!([todo(&mut server), hub.issue(1)].map(|it| it["title"].clone()), [&*format!("{winner} {keep}"); 2]);
    }
    hub.add(json!({"title": "Two"}));
    server.call("todo_create", json!({"id": "issue-2", "title": "Never alike", "section": "a"})).assert_ok();
    server.call("todo_create", json!({"id": "ISSUE-9", "title": "Made up", "section": "a"})).assert_ok();
    let report = sync(&mut server, "both");
    assert_eq!([each(&report["conflicts"], "id"), each(&report["failed"], "id")], [["issue-2"], ["ISSUE-9"]]);
}

#[test]
fn a_deleted_todo_stays_deleted_and_its_issue_open() {
    need_gh!();
    let (_home, hub, mut server) = in_step();
    server.call("todo_delete", json!({"id": "ISSUE-1"})).assert_ok();
    assert_eq!((&sync(&mut server, "both")["created"], hub.writes().len()), (&json!([]), 0));
    server.call("sync_run", json!({"github": "from-github", "issue": 1})).assert_ok();
    assert_eq!(todo(&mut server)["title"], "Crash");
}

#[test]
fn a_push_that_fails_or_is_overtaken_loses_nothing() {
    need_gh!();
    let (_home, hub, mut server) = in_step();
    update(&mut server, json!({"title": "Mine"}));
    hub.state.lock().unwrap().failing = "PATCH";
    assert_contains(&sync(&mut server, "both")["failed"].to_string(), "(HTTP 502); the change may have been made");
    hub.state.lock().unwrap().failing = "";
    hub.state.lock().unwrap().meanwhile = Some(json!({"title": "Theirs"}));
    assert_contains(&sync(&mut server, "both")["failed"].to_string(), "changed meanwhile");
    assert_eq!(each(&sync(&mut server, "both")["conflicts"], "github"), ["Theirs"]);
    assert_eq!(hub.writes().len(), 1);
}

#[test]
fn a_denial_of_either_side_or_a_broken_file_changes_neither() {
    need_gh!();
    let (home, hub, mut server) = in_step();
    update(&mut server, json!({"done": true}));
    hub.change(1, json!({"title": "Renamed"}));
    let before = home.read(TODO);
    for options in [&["--auto-deny", "*,github-write"][..], &["--auto-deny", "*,write"], &["--read-only"]] {
        assert!(hub.serve(&home, options).call("sync_run", json!({"github": "both"})).is_error());
        assert_eq!(home.read(TODO), before);
    }
    home.write(TODO, "a: [");
    server.call("sync_run", json!({"github": "both"})).assert_tool_error("must be mended");
    assert_eq!(server.call("sync_status", json!({})).object()["status"], "Failed");
    assert_eq!((hub.writes().len(), &*home.read(TODO)), (0, "a: ["));
}

#[test]
fn a_rule_can_name_the_repository_and_a_worktree_has_it_too() {
    need_gh!();
    let home = Home::create();
    let hub = Hub::start(&home);
    home.sh("git -c user.name=a -c user.email=a@b commit -qm x --allow-empty; git worktree add -q ../branch");
    let rule = "[rule]\naction=github-read\ndecision=allow\nsandbox-grants=workdir-read\nmatch.repository=";
    let mut server = hub.connect(home.command("mcp-context", &["--stdio", "branch"]), "good");
    for (repository, is_denied) in [("octo/other", true), ("github.localhost/octo/demo", false)] {
        home.rules("context-default", &format!("{rule}{repository}\n"));
        assert_eq!(server.call("gh_list_issues", json!({})).is_error(), is_denied);
    }
    assert_eq!(hub.site.seen().len(), 1);
}

#[test]
fn each_failure_names_its_remedy() {
    need_gh!();
    let home = Home::create();
    let hub = Hub::start(&home);
    for token in ["bad", ""] {
        hub.connect(command(&home, &[]), token).call("gh_list_issues", json!({})).assert_tool_error("gh auth login");
    }
    let mut without_gh = command(&home, &[]);
    without_gh.env("PATH", home.outside());
    hub.connect(without_gh, "good").call("gh_list_issues", json!({})).assert_tool_error("gh is not installed");
    let mut server = hub.serve(&home, &[]);
    server.call("gh_get_issue", json!({"issueId": 5})).assert_tool_error("Not Found (HTTP 404)");
    home.sh("git remote remove origin");
    server.call("gh_list_issues", json!({})).assert_tool_error("set github_repo");
    hub.serve(&home, &["-s", "github_repo=github.localhost/octo/demo"]).call("gh_list_issues", json!({})).assert_ok();
}

#[test]
fn a_call_repeated_after_a_lost_answer_publishes_nothing_twice() {
    need_gh!();
    let home = Home::create();
    let hub = Hub::start(&home);
    let comment = ("gh_comment_issue", json!({"issueId": 1, "body": "Again"}));
    for (done, (tool, arguments)) in [("gh_create_issue", json!({"title": "Once"})), comment.clone()].iter().enumerate()
    {
        hub.state.lock().unwrap().loses_answer = true;
        hub.serve(&home, &[]).call(tool, arguments.clone()).assert_tool_error("repeat the call unchanged");
        hub.serve(&home, &[]).call(tool, arguments.clone()).assert_ok();
        assert_eq!(hub.writes().len(), done + 1);
    }
    // The same words once more are a new comment, also if their first attempt came to nothing.
    let mut server = hub.serve(&home, &[]);
    for failing in ["POST", ""] {
        hub.state.lock().unwrap().failing = failing;
        assert_eq!(server.call(comment.0, comment.1.clone()).is_error(), failing == "POST");
    }
    assert_eq!(hub.issue(1)["comments"], 2);

    // What the first attempt seemed to have made is somebody else's.
    hub.state.lock().unwrap().loses_answer = true;
    server.call(comment.0, comment.1.clone()).assert_tool_error("repeat the call unchanged");
    hub.state.lock().unwrap().comments[2]["user"] = Value::Null;
    server.call(comment.0, comment.1).assert_ok();
    assert_eq!(hub.issue(1)["comments"], 4);
}

#[test]
fn one_time_approvals_get_a_sync_through_and_hold_only_for_the_text_shown() {
    need_gh!();
    let (home, hub, mut trusted) = in_step();
    update(&mut trusted, json!({"title": "Shown"}));
    hub.change(1, json!({"body": "New steps"}));
    home.settings("[global]\napprove_yes = true\n");
    let mut server = hub.connect(home.command("mcp-context", &["--stdio", "--ask", "mcp", "project"]), "good");
    let mut attempt = || server.call("sync_run", json!({"github": "both"}));
    let approve = |reply: Reply, action: &str| {
        let text = reply.error_text();
        let id = &text.split_once("pending as ").expect(&text).1[..8];
        assert_contains(&home.command("anyevent-mcp", &["pending"]).run().stdout, &format!("sync_run ({action})"));
        home.command("anyevent-mcp", &["approve", id, "--yes"]).run().assert_success();
    };
    ["read", "github-read", "write", "github-write"].into_iter().for_each(|action| approve(attempt(), action));
    update(&mut trusted, json!({"title": "Swapped"}));
    ["write", "github-write"].into_iter().for_each(|action| approve(attempt(), action));
    assert_eq!(hub.writes(), NOTHING);
    attempt().assert_ok();
    assert_eq!(hub.writes(), [r#"PATCH issues/1 {"title":"Swapped"}"#]);
    attempt().assert_tool_error("pending as");
}
