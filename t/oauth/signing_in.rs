//! `login` and `logout`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use super::rig::{LOGIN_FILE, Provider};
use crate::support::*;
use crate::web::site::{Site, response};

#[test]
fn a_login_opens_the_server_and_a_logout_revokes_it() {
    need_clients!();
    let provider = Provider::start();
    provider.call().assert_failure("anyevent-mcp login notes");

    let login = provider.login(&[&format!("{}/mcp", provider.origin)]);
    assert_eq!(login.assert_success().stdout, "Logged in to notes with scope notes.\n");
    assert_lacks(&login.stderr, "access-");
    assert_eq!(provider.home.path(LOGIN_FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(provider.call().assert_success().stdout, "counted\n");

    provider.home.run("anyevent-mcp", &["logout", "notes"]).assert_success();
    assert!(!provider.home.exists(LOGIN_FILE));
    assert_eq!(provider.control(json!({}))["tokens"], 0);
    provider.call().assert_failure("anyevent-mcp login notes");
}

/// Starts a login without a browser, and returns it with the URL to which the server redirects.
fn approve_elsewhere(provider: &Provider, options: &[&str]) -> (Child, String) {
    let home = &provider.home;
    let mut command = home.command("anyevent-mcp", &["login", "notes", "--no-browser"]);
    command.args(options).stdin(Stdio::piped()).stdout(Stdio::null());
    let login = command.stderr(File::create(home.path("said")).unwrap()).spawn().unwrap();
    wait_until("the URL", || home.read("said").contains("URL here"));
    let url = home.read("said").lines().find(|line| line.starts_with("http")).unwrap().to_owned();
    (login, home.run("curl", &["-s", "-o", "/dev/null", "-w", "%{redirect_url}", &url]).stdout)
}

#[test]
fn the_redirect_can_be_pasted_and_a_wrong_paste_can_be_put_right() {
    need_clients!();
    let provider = Provider::start();
    let (mut login, redirect) = approve_elsewhere(&provider, &["--redirect-uri", "https://app.test/done"]);
    let forged = redirect.replace("state=", "state=x");
    write!(login.stdin.take().unwrap(), "{forged}\n  {redirect}\r\n").unwrap();
    assert!(wait_for("the login", || login.try_wait().unwrap()).success());
    assert_contains(&provider.home.read("said"), "belongs to another sign-in");
    provider.call().assert_success();
}

#[test]
fn stray_visitors_to_the_receiver_change_nothing() {
    need_clients!();
    let provider = Provider::start();
    let (mut login, redirect) = approve_elsewhere(&provider, &[]);
    let _silent = std::net::TcpStream::connect(redirect.split('/').nth(2).unwrap()).unwrap();
    let visit = |url: &str| provider.home.run("curl", &["-s", "-w", "%{http_code}", url]).stdout;
    assert!(visit(&redirect.replace("state=", "error=no&state=x")).ends_with("400"));
    assert!(visit(&redirect.replace("/callback", "/favicon.ico")).ends_with("400"));
    assert!(visit(&redirect).ends_with("200"));
    assert!(wait_for("the login", || login.try_wait().unwrap()).success());
    provider.call().assert_success();
}

#[test]
fn a_refused_sign_in_keeps_the_earlier_login() {
    need_clients!();
    let provider = Provider::start();
    provider.login(&[]).assert_success();
    let before = provider.home.read(LOGIN_FILE);
    provider.control(json!({"deny": true}));
    provider.login(&[]).assert_failure("access_denied: the user said no");
    assert_eq!(provider.home.read(LOGIN_FILE), before);
}

#[test]
fn a_registered_client_is_used_and_remembered() {
    need_clients!();
    let provider = Provider::start();
    let registration = json!({
        "redirect_uris": ["https://app.test/done"], "scope": "notes", "token_endpoint_auth_method": "client_secret_basic"
    });
    let client = provider.post("/register", &registration);
    provider.home.write("secret", format!("\u{FEFF}{}\r\n", client["client_secret"].as_str().unwrap()));
    let id = client["client_id"].as_str().unwrap();
    let first = ["--client-id", id, "--client-secret-file", "secret", "--redirect-uri", "https://app.test/done"];
    for options in [&first[..], &[]] {
        let (mut login, redirect) = approve_elsewhere(&provider, options);
        write!(login.stdin.take().unwrap(), "{redirect}").unwrap();
        assert!(wait_for("the login", || login.try_wait().unwrap()).success(), "{}", provider.home.read("said"));
        provider.call().assert_success();
    }
    assert_eq!(provider.control(json!({}))["clients"], 1);
}

#[test]
fn a_token_goes_only_to_the_url_of_its_login() {
    need_clients!();
    let provider = Provider::start();
    provider.login(&[]).assert_success();
    provider.home.settings(&format!("[client notes]\nurl = {}/mcp?other\n", provider.origin));
    provider.call().assert_failure("401");
    assert_eq!(provider.control(json!({}))["calls"], 0);
}

#[test]
fn mistakes_are_named_before_anything_is_sent() {
    let home = Home::create();
    let run = |words: &[&str]| home.run("anyevent-mcp", words);
    run(&["login"]).assert_failure("usage: login PREFIX [URL]");
    run(&["login", "notes"]).assert_failure("give the server's URL");
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ftp://{}/mcp", unused.local_addr().unwrap());
    run(&["login", &url]).assert_failure("prefix comes first");
    run(&["login", "notes", &url]).assert_failure("must use HTTPS");
    run(&["logout", "notes"]).assert_failure("no login for notes");

    home.write(LOGIN_FILE, r#"{"version": 2}"#);
    run(&["login", "notes"]).assert_failure("has format 2");
    home.write(LOGIN_FILE, r#"{"version": 1, "tokens": "hush"}"#);
    assert_lacks(&run(&["login", "notes"]).assert_failure("is damaged").stderr, "hush");
    run(&["logout", "notes"]).assert_success();
    assert!(!home.exists(LOGIN_FILE));
}

#[test]
fn a_server_that_lists_many_tools_without_a_token_is_asked_for_its_metadata() {
    let tools = json!({"result": {"tools": vec![json!({"name": "a"}); 9000]}}).to_string();
    let site = Site::answering(move |seen| match &*seen.line {
        "POST /mcp" => response(200, "Content-Type: application/json\r\n", &tools),
        _ => response(404, "", ""),
    });
    Home::create()
        .run("anyevent-mcp", &["login", "notes", &site.url("/mcp")])
        .assert_failure("registered no OAuth client");
    assert_eq!(site.lines()[1], "GET /.well-known/oauth-protected-resource/mcp");
}
