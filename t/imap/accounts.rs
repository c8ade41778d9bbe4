//! Signing in with a password, the account file, and TLS.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::dovecot::PASSWORD;
use super::relay::{Act, Relay};
use super::{User, inbox, uids};
use crate::ask::rig::Pane;
use crate::http::rig::Certificates;
use crate::support::{Home, Revision, Run, Session, assert_contains, assert_lacks, json};

#[test]
fn the_manuals_login_asks_on_the_terminal_and_then_the_server_lists_recent_mail() {
    need_dovecot!();
    need_programs!("tmux");
    let mut user = User::new();
    user.append_notes("INBOX", 1..=7);
    let login = format!(
        "mcp-imap --name personal login method password server localhost user {} tls connect port {}",
        user.name, user.server.tls_port
    );
    let script = format!(
        "export PERL_ANYEVENT_CA_FILE={}; for try in 1 2 3; do {login}; stty -a | grep -o ' -*echo '; done",
        user.server.authority
    );
    let mut terminal = Pane::run(&user.home, &script);
    terminal.expect("Password for");
    terminal.press("C-c");
    terminal.expect("interrupted");
    terminal.expect(" echo");
    terminal.reply("Password for", "wrong");
    terminal.expect("AUTHENTICATIONFAILED");
    assert!(!user.account_file("personal").exists());
    terminal.reply("Password for", PASSWORD);
    terminal.expect("Signed in");
    assert_lacks(&terminal.text(), "pä");

    let file = user.account_file("personal");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let (password, port, name) = (STANDARD.encode(PASSWORD), user.server.tls_port, &user.name);
    let keys =
        format!("password-base64 = {password}\nport = {port}\nserver = localhost\ntls = connect\nuser = {name}\n");
    assert_eq!(user.home.read(file), format!("[account]\nmethod = password\n{keys}"));

    let mut server = user.serve_with(&["--name", "personal"]);
    assert_eq!(server.call("lsub", json!({})).object()["mailboxes"][0][2], "Drafts");
    let recent = json!({"mailbox": "INBOX", "limit": 5, "fields": ["from", "subject"]});
    let page = server.call("messages", recent).object();
    assert_eq!(uids(&page), [7, 6, 5, 4, 3]);
    assert_eq!(page["messages"][0], json!({"uid": 7, "from": "\"Ann\" <ann@example.net>", "subject": "note 7"}));
}

#[test]
fn password_command_keeps_the_password_out_of_the_file_and_a_login_needs_no_restart() {
    need_dovecot!();
    let user = User::new();
    let file = user.account_file("default");
    user.home.write(&file, "");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let mut server = user.serve();
    inbox(&mut server).assert_tool_error("the owner must run: mcp-imap --name default login");

    user.home.write("store", format!("{PASSWORD}\r\nurl: example.net\n"));
    let port = user.server.port.to_string();
    let keys = ["login", "server", "localhost", "user", &user.name, "tls", "starttls", "port", &port];
    user.command(&keys).args(["password-command", "cat ~/store"]).run().assert_success();
    assert_lacks(&user.home.read(&file), "password-base64");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    inbox(&mut server).assert_ok();
    user.command(&["login"]).run().assert_success();

    let saved = user.home.read(&file);
    user.command(&keys).args(["password-command", "exit 3"]).run().assert_failure("password-command failed");
    user.command(&keys).args(["password-command", "true"]).run().assert_failure("printed no password");
    user.command(&keys).args(["password-command", "echo no"]).run().assert_failure("nothing was saved");
    assert_eq!(user.home.read(&file), saved);
    user.home.write("store", "changed\n");
    inbox(&mut user.serve()).assert_tool_error("[AUTHENTICATIONFAILED]").assert_tool_error("sign in again");
}

#[test]
fn a_certificate_that_is_not_trusted_or_not_for_the_host_stops_both_kinds_of_tls() {
    need_dovecot!();
    let user = User::new();
    let stranger = Certificates::create(&user.home, "stranger");
    for (tls, port) in [("connect", user.server.tls_port), ("starttls", user.server.port)] {
        user.save_account(tls, port);
        inbox(&mut user.serve()).assert_ok();
        let mut command = user.command(&["--stdio", "--auto-allow", "*"]);
        let mut server = Session::open(command.env("PERL_ANYEVENT_CA_FILE", &stranger.authority), Revision::V2025_11);
        inbox(&mut server).assert_tool_error("certificate").assert_tool_error("PERL_ANYEVENT_CA_FILE");

        let file = user.account_file("default");
        user.home.write(&file, user.home.read(&file).replace("127.0.0.1", "::ffff:127.0.0.1"));
        inbox(&mut user.serve()).assert_tool_error("not valid for name");
    }
    user.save_account("connect", user.server.port);
    inbox(&mut user.serve()).assert_tool_error("use tls starttls");
}

#[test]
fn no_password_is_sent_when_starttls_is_stripped_or_followed_by_plain_text() {
    need_dovecot!();
    let user = User::new();
    let cases: [(&'static [(&str, &str)], &str); 3] = [
        (&[(" STARTTLS", "")], "does not offer STARTTLS"),
        (&[("* OK", "* PREAUTH")], "does not offer STARTTLS"),
        (&[], "sent more before TLS began"),
    ];
    for (replacements, message) in cases {
        let relay = Relay::start(&user, replacements, |_| Act::answer("TAG OK begin\r\n* CAPABILITY AUTH=PLAIN"));
        user.save_account("starttls", relay.port);
        inbox(&mut user.serve()).assert_tool_error(message);
        assert_eq!(relay.sent(""), relay.sent("STARTTLS"));
    }
}

#[test]
fn a_server_that_repeats_the_password_does_not_pass_it_to_the_model() {
    need_dovecot!();
    let user = User::new();
    let _relay = Relay::start(&user, &[], |line| match line.contains("AUTHENTICATE") {
        true => Act::answer("+"),
        false => Act::answer(&format!("a1 BAD what is {line} or {PASSWORD}?")),
    });
    inbox(&mut user.serve()).assert_tool_error("what is [secret] or [secret]?");
}

#[test]
fn a_mistaken_login_is_named_before_anything_is_asked_or_dialled() {
    let home = Home::create();
    let oauth = "method oauth2 oauth-client-id c oauth-scope s oauth-redirect-uri http://127.0.0.1/ \
                 oauth-authorization-endpoint https://localhost/a oauth-token-endpoint";
    for (keys, message) in [
        ("ssl 1", "the key ssl is now tls"),
        ("password secret", "never written out"),
        ("password-base64 c2VjcmV0", "not taken from the command line"),
        ("prot 993", "did you mean port?"),
        ("port 0", "from 1 to 65535"),
        ("port", "pairs of KEY VALUE"),
        ("tls yes", "tls takes connect, starttls, none"),
        ("user again", "user is given twice"),
        ("oauth-scope s", "belongs to method oauth2"),
        ("method oauth2", "oauth-client-id is missing"),
        (&format!("{oauth} http://mail.invalid/t"), "must use HTTPS"),
        (&format!("{oauth} https://localhost/t oauth-auth-state 1"), "state is reserved"),
    ] {
        let mut command = home.command("mcp-imap", &["login", "server", "localhost", "user", "jo"]);
        command.args(keys.split_whitespace()).run().assert_failure(message);
    }
    home.run("mcp-imap", &["login", "server", "mail.invalid", "user", "jo", "tls", "none"]).assert_failure("in clear");
    assert!(!home.config_dir().join("imap").exists());
}

#[test]
fn a_faulty_account_file_stops_the_server_with_its_line_and_a_hand_saved_one_does_not() {
    let home = Home::create();
    let file = home.config_dir().join("imap/default.ini");
    for (text, message) in [
        ("[account]\nserver = localhost\nusr = jo\n", "default.ini:3: unknown key usr; did you mean user?"),
        ("[acount]\nserver = localhost\n", "default.ini:1: the only section is [account]"),
        ("server = mail.invalid\nuser = jo\ntls = none\n", "in clear"),
        ("server = localhost:993\nuser = jo\n", "the port has its own key"),
        ("server = localhost\nuser = jo\npassword-base64 = hunter2!\n", "password-base64 is not Base64"),
    ] {
        home.write(&file, text);
        assert_lacks(&home.run("mcp-imap", &["--stdio"]).assert_failure(message).stderr, "hunter2");
    }
    home.write(&file, "\u{FEFF}server=localhost\r\n# mine\r\n [Account] \r\nuser = jo\r\ntls = STARTTLS\r\n");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    assert_contains(&home.run("mcp-imap", &["--stdio"]).assert_success().stderr, "chmod 600");
}

#[test]
fn the_manuals_broker_line_serves_mail_under_a_prefix() {
    need_dovecot!();
    let user = User::new();
    fs::rename(user.account_file("default"), user.account_file("personal")).unwrap();
    user.home.rules("imap-personal", "[rule]\ndecision=allow\naction=read\nsandbox-grants=\n");
    let line: Vec<_> = "--stdio mail --- mcp-imap --name personal --stdio ---".split(' ').collect();
    let mut command = user.home.command("mcp-multibroker", &line);
    let mut broker = Session::open(command.env("PERL_ANYEVENT_CA_FILE", &user.server.authority), Revision::V2025_11);
    assert_eq!(broker.call("mail.lsub", json!({})).object()["mailboxes"][0][2], "Drafts");
    broker.call("mail.messages", json!({"mailbox": "INBOX"})).assert_ok();
}

#[test]
fn login_keeps_comments_and_order_and_drops_what_no_longer_belongs() {
    need_dovecot!();
    let user = User::new();
    let (file, port, name) = (user.account_file("default"), user.server.port.to_string(), &user.name);
    user.home.write("store", PASSWORD);
    let start = "\u{FEFF}# Work\r\n[account]\r\n";
    let old = "user=old\r\n\r\n; Not 993\r\nport  = 1\r\nport = 2\r\nbroken\r\npassword-base64 = eA==\r\n# End";
    user.home.write(&file, format!("{start}{old}"));
    let keys = ["login", "server", "localhost", "user", name, "tls", "starttls", "port", &port];
    user.command(&keys).args(["password-command", "cat ~/store"]).run().assert_success();
    let added = "password-command = cat ~/store\r\nserver = localhost\r\ntls = starttls\r\n";
    let expected = format!("{start}user={name}\r\n\r\n; Not 993\r\nport  = {port}\r\n# End\r\n{added}");
    assert_eq!(user.home.read(&file), expected);
    user.command(&["login"]).run().assert_success();
    assert_eq!(user.home.read(&file), expected);
}
