//! `providers`, always offline.

use crate::support::{Finished, Home, Run, assert_contains, assert_lacks};

pub const EXAMPLE: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<clientConfig version="1.1">
  <emailProvider id="example.net">
    <domain>example.net</domain><domain>example.org</domain>
    <displayName>Example &amp; Co</displayName>
    <incomingServer type="pop3">
      <hostname>pop.example.net</hostname><port>995</port><socketType>SSL</socketType>
    </incomingServer>
    <incomingServer type="imap">
      <hostname>clear.example.net</hostname><port>143</port><socketType>plain</socketType>
    </incomingServer>
    <incomingServer type="imap">
      <hostname>imap.%EMAILDOMAIN%</hostname><port>993</port><socketType>SSL</socketType>
      <username>%EMAILADDRESS%</username>
      <authentication>OAuth2</authentication><authentication>password-cleartext</authentication>
    </incomingServer>
    <incomingServer type="imap">
      <hostname>imap.example.net</hostname><port>143</port><socketType>STARTTLS</socketType>
      <username>%EMAILLOCALPART%</username><authentication>password-cleartext</authentication>
    </incomingServer>
    <documentation url="https://example.net/help"><descr lang="en">Settings</descr></documentation>
  </emailProvider>
  <oAuth2>
    <issuer>id.example.net</issuer><scope>imap offline_access</scope><clientID>their-own-id</clientID>
    <authURL>https://id.example.net/auth</authURL><tokenURL>https://id.example.net/token</tokenURL>
  </oAuth2>
  <enable visiturl="https://example.net/imap"><instruction>Turn IMAP on</instruction></enable>
</clientConfig>"#;

const HOSTILE: &str = r#"<clientConfig><emailProvider id="x&#10;touch pwned"><domain>hostile.test</domain>
  <incomingServer type="imap"><hostname>$(touch pwned)</hostname><port>1;touch pwned</port><socketType>SSL</socketType>
  <username>a'b&#10;touch pwned</username></incomingServer></emailProvider></clientConfig>"#;

fn providers(home: &Home, source: &str, search: &[&str]) -> Finished {
    home.write("ispdb/example.xml", format!("\u{FEFF}{}", EXAMPLE.replace('\n', "\r\n")));
    home.write("ispdb/hostile.xml", HOSTILE);
    home.command("mcp-imap", &["--name", "personal", "--ispdb-file", source, "providers"]).args(search).run()
}

#[test]
fn the_manuals_address_gets_notes_and_login_commands_without_a_borrowed_client_id() {
    let found = providers(&Home::create(), "ispdb/example.xml", &["alice@example.net"]);
    let (advice, login) = (&found.assert_success().stdout, "mcp-imap --name personal login method");
    let server = "server imap.example.net port 993 tls connect user alice@example.net";
    assert_contains(
        advice,
        "# Example & Co\n# Turn IMAP on: https://example.net/imap\n# Settings: https://example.net/help\n",
    );
    assert_contains(advice, &format!("\n{login} oauth2 {server} oauth-client-id YOUR-CLIENT-ID "));
    assert_contains(
        advice,
        "oauth-scope 'imap offline_access' oauth-authorization-endpoint https://id.example.net/auth ",
    );
    let starttls = "server imap.example.net port 143 tls starttls user alice";
    assert!(
        advice.ends_with(&format!("# Password:\n{login} password {server}\n{login} password {starttls}\n")),
        "{advice}"
    );
    ["their-own-id", "pop.", "clear."].iter().for_each(|part| assert_lacks(advice, part));
}

#[test]
fn a_piece_of_a_domain_lists_several_hits_and_selects_a_single_one() {
    let home = Home::create();
    let examples = "example.net\tOAuth: id.example.net\nexample.org\tOAuth: id.example.net\n";
    assert_eq!(providers(&home, "ispdb", &[]).stdout, format!("{examples}hostile.test\tISPDB\n"));
    assert_eq!(providers(&home, "ispdb", &["EXAM"]).stdout, examples);
    assert_contains(&providers(&home, "ispdb", &["le.or"]).stdout, "user YOUR-NAME@example.org");
    providers(&home, "ispdb", &["jo@elsewhere.test"]).assert_failure("no settings for elsewhere.test");
    providers(&home, "ispdb", &["zzz"]).assert_failure("no known domain");
    providers(&home, "missing.xml", &[]).assert_failure("cannot read missing.xml");
    home.write("broken.xml", "<a>");
    providers(&home, "broken.xml", &[]).assert_failure("broken.xml: it is not XML");
    home.write("deep.xml", "<a>".repeat(3999));
    providers(&home, "deep.xml", &[]).assert_failure("deep.xml");
}

#[test]
fn a_providers_text_stays_text_when_the_advice_is_pasted_into_a_shell() {
    let home = Home::create();
    home.write("project/advice", providers(&home, "ispdb", &["hostile.test"]).stdout);
    home.script("stub/mcp-imap", "#!/bin/sh\nprintf '[%s]' \"$@\"");
    let words = home.sh("PATH=~/stub:$PATH; . ./advice");
    assert_contains(&words, "[server][$(touch pwned)][port][1;touch pwned][tls][connect][user][a'b touch pwned]");
    assert!(!home.exists("project/pwned"));
}
