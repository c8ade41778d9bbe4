//! Who gets in: the link, the two halves of a session, and the checks of Host and Origin.

use super::rig::{Console, Visitor, from_page, log_in, parts};
use super::{asking_fs, link_on, start};
use crate::ask::rig::Pane;
use crate::http::rig::{Post, Wire};
use crate::support::*;

#[test]
fn the_link_goes_only_to_the_terminal_and_opens_nothing_until_its_code_is_typed() {
    need_programs!("tmux");
    let home = Home::create();
    let mut pane = Pane::run(&home, "anyevent-mcp console >output 2>&1");
    let look = |visitor: &Visitor| visitor.ask(&visitor.request("users", json!({})));
    let code_of = |visitor: &Visitor| look(visitor).assert(428, "").json()["error"].as_str().unwrap().to_owned();
    let unused = link_on(&mut pane);
    pane.press("Enter");
    let stranger = Visitor::sign_in(&link_on(&mut pane));
    log_in(stranger.port, parts(&unused).1).assert(401, "was replaced");
    let strangers_code = code_of(&stranger);
    pane.reply("Type the code", "yes");
    pane.expect("No browser shows that code");
    assert_eq!(code_of(&stranger), strangers_code);

    pane.press("Enter");
    let link = link_on(&mut pane);
    let owner = Visitor::sign_in(&link);
    pane.reply("Type the code", &code_of(&owner));
    pane.expect("Signed in.");
    look(&owner).assert(200, "default");
    look(&stranger).assert(401, "not signed in");
    assert_eq!(home.read("output"), "");
    assert_eq!(home.run("grep", &["-rs", parts(&link).1, "."]).stdout, "");
}

#[test]
fn without_a_terminal_there_is_no_link_unless_the_owner_allows_it() {
    let home = Home::create();
    let program = built_program("anyevent-mcp");
    let run =
        |options: &[&str]| home.command("setsid", &["-w", program.to_str().unwrap(), "console"]).args(options).run();
    run(&[]).assert_failure("in a terminal of their own");
    run(&["--print-link"]).assert_failure("approve_yes = true");
    home.write("other.ini", "[global]\napprove_yes = true\n");
    run(&["--print-link", "--config", "other.ini"]).assert_failure("would ignore --config");
}

#[test]
fn another_process_of_the_same_user_cannot_look_into_the_console() {
    let home = Home::unprivileged();
    let mut console = Console::start(&home);
    console.link();
    home.run("cat", &[&format!("/proc/{}/maps", console.process_id())]).assert_failure("Permission denied");
}

#[test]
fn a_port_that_cannot_be_had_is_named() {
    let (home, mut console) = start();
    let taken = console.sign_in().port.to_string();
    let run = |port| home.run("anyevent-mcp", &["console", "--print-link", "--port", port]);
    run(&taken).assert_failure(&format!("cannot listen on 127.0.0.1:{taken}"));
    run("70000").assert_failure("--port takes a number");
}

#[test]
fn a_link_works_once_and_a_wrong_guess_does_not_spend_it() {
    let (_home, mut console) = start();
    let link = console.link();
    let (port, secret) = parts(&link);
    for guess in ["", &secret[1..], &secret.to_uppercase()] {
        log_in(port, guess).assert(401, "already used");
    }
    let answer = log_in(port, secret);
    assert_contains(answer.assert(200, "key").header("set-cookie").unwrap(), "; HttpOnly; SameSite=Strict");
    log_in(port, secret).assert(401, "already used");
    assert_eq!(console.output().matches("The link was opened").count(), 1);
}

#[test]
fn only_both_halves_of_a_session_from_our_own_page_can_allow_a_call() {
    let (home, mut console) = start();
    let (owner, other, mut fs) = (console.sign_in(), console.sign_in(), asking_fs(&home));
    let call = fs.begin_call("file-write", json!({"path": "a.txt", "text": "new\n"}));
    let id = owner.the_entry()["id"].clone();
    let allow = || owner.request("requests/press", json!({"id": id, "presses": [{"button": "allow-once"}]}));
    let rebound = format!("rebound.test:{}", owner.port);
    for (request, status) in [
        (allow().without("Cookie"), 401),
        (allow().without("X-Console-Key"), 401),
        (allow().with("X-Console-Key", &other.key), 401),
        (allow().with("X-Console-Key", owner.cookie.split_once('=').unwrap().1), 401),
        (allow().without("Origin"), 403),
        (allow().with("Origin", "null"), 403),
        (allow().with("Origin", "http://127.0.0.1:1"), 403),
        (allow().with("Sec-Fetch-Site", "same-site"), 403),
        (allow().with("Host", &rebound).with("Origin", &format!("http://{rebound}")), 403),
        (allow().with("Content-Type", "text/plain"), 415),
        (Post::bare("OPTIONS", "/api/requests/press"), 405),
    ] {
        let answer = owner.ask(&request);
        assert_eq!((answer.status, answer.header("access-control-allow-origin")), (status, None), "{request:?}");
    }
    assert_eq!((&owner.the_entry()["id"], home.read("project/a.txt").as_str()), (&id, "alpha\n"));

    // As through a tunnel, and with the cookies that a page on another port can add.
    let name = owner.cookie.split_once('=').unwrap().0;
    let tunnelled = allow().with("Host", "localhost:1").with("Origin", "http://localhost:1");
    owner.ask(&tunnelled.with("Cookie", &format!("é=1; {name}=x; {}", owner.cookie))).assert(200, "Approved");
    fs.reply(call).assert_ok();
}

#[test]
fn no_operation_is_open_to_a_stranger_or_an_mcp_token() {
    let (home, mut console) = start();
    let owner = console.sign_in();
    let url = home.run("mcp-fs", &["--print-url"]).assert_success().stdout.clone();
    let (token, cookie_name) = (url.split('/').nth(3).unwrap(), owner.cookie.split_once('=').unwrap().0);
    console.link();
    log_in(owner.port, token).assert(401, "");
    let names = "events logout requests requests/press audit audit/verify changes changes/show changes/act rules \
        rules/change users users/create users/revoke users/url";
    for request in names.split(' ').map(|name| from_page(owner.port, name, json!({}))) {
        owner.ask(&request).assert(401, "not signed in");
        let request = request.with("Authorization", &format!("Bearer {token}")).with("X-Console-Key", token);
        owner.ask(&request.with("Cookie", &format!("{cookie_name}={token}"))).assert(401, "not signed in");
    }
    owner.ask(&Post::json(&format!("/{token}/api/requests"), "{}")).assert(404, "");
}

#[test]
fn signing_out_ends_that_session_alone() {
    let (_home, mut console) = start();
    let (first, second) = (console.sign_in(), console.sign_in());
    first.call("logout", json!({}));
    first.ask(&first.request("users", json!({}))).assert(401, "");
    second.call("users", json!({}));
}

#[test]
fn every_answer_confines_the_page() {
    let (_home, mut console) = start();
    let owner = console.sign_in();
    for (path, status) in [("/", 200), ("/main.js", 200), ("/../mod.rs", 404), ("/api/audit", 405)] {
        let answer = owner.ask(&Post::bare("GET", path));
        let policy = answer.assert(status, "").header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{policy}");
        assert_lacks(policy, "unsafe");
        assert_eq!(answer.header("cache-control"), Some("no-store"));
    }
    owner.ask(&Post::bare("GET", "/").with("Host", "rebound.test")).assert(403, "only as 127.0.0.1");
}

#[test]
fn signed_in_connections_are_limited_and_a_closed_one_makes_room() {
    let (_home, mut console) = start();
    let owner = console.sign_in();
    let rules = owner.request("rules", json!({}));
    let mut open = Vec::new();
    while open.len() < 128 {
        open.push(Wire::open(owner.port));
        open.last_mut().unwrap().ask(&rules).assert(200, "[]");
    }
    owner.ask(&rules).assert(503, "has 128 connections");
    open[0].ask(&rules).assert(200, "[]");
    open.pop();
    wait_until("room for one more", || owner.ask(&rules).json() == json!([]));
}

#[test]
fn bad_input_is_refused_and_idle_strangers_make_room_for_the_owner() {
    let (_home, mut console) = start();
    let owner = console.sign_in();
    let mut kept = Wire::open(owner.port);
    kept.ask(&owner.request("rules", json!({}))).assert(200, "[]");
    let mut strangers: Vec<_> = (0..100).map(|_| Wire::open(owner.port)).collect();
    assert_eq!(strangers[0].rest(), b"");
    kept.ask(&owner.request("rules", json!({}))).assert(200, "[]");

    Wire::open(owner.port).send("not HTTP\r\n\r\n").answer().assert(400, "");
    log_in(owner.port, &"x".repeat(2000)).assert(413, "over the limit");
    for name in ["requests/press", "audit", "changes", "changes/act", "rules/change", "users/create", "users/url"] {
        owner.refused(name, json!(7), "malformed");
    }
}
