//! The examples of docs/mcp-imap.md.

use super::dovecot::PASSWORD;
use super::{User, inbox, providers, uids};
use crate::ask::rig::Pane;
use crate::support::*;

/// The provider's web server, with its own certificate.
const PROVIDER: &str = "
echo '127.0.0.1 autoconfig.example.net' >>/etc/hosts
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=provider -keyout key.pem -out cert.pem \\
    -addext subjectAltName=DNS:autoconfig.example.net -addext basicConstraints=CA:FALSE 2>>machine.log
start openssl s_server -4 -accept 443 -cert cert.pem -key key.pem -WWW
";

fn ask_provider(find: &Example) -> String {
    let home = Home::on_own_machine(PROVIDER);
    home.write("mail/config-v1.1.xml", providers::EXAMPLE);
    machine::wait_for_port(&home, "127.0.0.1", 443);
    find.shell(&home).env("PERL_ANYEVENT_CA_FILE", home.path("cert.pem")).run().assert_success().stdout.clone()
}

#[test]
fn the_first_three_commands_lead_to_mail_under_the_rules_and_the_filter_shown() {
    need_dovecot!();
    need_programs!("tmux", "socat");
    let mut user = User::new();
    let mail = |from, subject| format!("From: {from}\r\nSubject: {subject}\r\n\r\n.\r\n");
    user.append(
        "INBOX",
        [mail("alice@example.net", "a"), mail("b@example.net", "b"), mail("c@example.net", "Invoice")],
    );
    let (home, authority) = (&user.home, &user.server.authority);
    let [find, login, serve] = Example::at("mcp-imap.md").commands();

    assert_contains(&ask_provider(&find), "server imap.example.net");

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
