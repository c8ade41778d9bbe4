//! The examples of docs/mcp-imap.md.

use super::dovecot::PASSWORD;
use super::{User, inbox, providers, uids};
use crate::ask::rig::Pane;
use crate::support::*;

#[test]
fn the_first_three_commands_lead_to_mail_under_the_rules_and_the_filter_shown() {
    need_dovecot!();
    need_programs!("tmux");
    let mut user = User::new();
    let mail = |from, subject| format!("From: {from}\r\nSubject: {subject}\r\n\r\n.\r\n");
    user.append(
        "INBOX",
        [mail("alice@example.net", "a"), mail("b@example.net", "b"), mail("c@example.net", "Invoice")],
    );
    let (home, authority) = (&user.home, &user.server.authority);
    let [find, login, serve] = Example::at("mcp-imap.md").commands();

    home.write("project/known.xml", providers::EXAMPLE);
    assert_contains(&find.with(" providers", " --ispdb-file known.xml providers").run(home), "server imap.example.net");

    let login = login.with("imap.example.net", format!("127.0.0.1 port {}", user.server.tls_port));
    let login = login.with("alice@example.net", &user.name);
    let mut pane = Pane::run(home, &format!("PERL_ANYEVENT_CA_FILE='{authority}' {}", &*login));
    pane.reply("Password for", PASSWORD);
    pane.expect("exit 0");

    home.rules("imap-personal", &Example::at("mcp-imap.md#permissions"));
    let mut server = Session::open(serve.server(home).env("PERL_ANYEVENT_CA_FILE", authority), Revision::V2025_11);
    assert_eq!(uids(&inbox(&mut server).object()), [3, 2, 1]);
    // These messages arrived today, whatever the clock says.
    let filter = Example::at("mcp-imap.md#filters").with("2026", "2000").json();
    assert_eq!(uids(&server.call("messages", json!({"mailbox": "INBOX", "filter": filter})).object()), [3, 1]);
    server.call("append", json!({"mailbox": "Drafts", "text": "x"})).assert_ok();
    server.call("append", json!({"mailbox": "INBOX", "text": "x"})).assert_tool_error("nobody");
    server.call("messages", json!({"mailbox": "Private/Bank"})).assert_tool_error("Permission denied by");
}
