//! Addresses, derived tokens and `--print-url`.

use std::net::TcpListener;

use super::rig::{Listening, Wire};
use crate::support::*;

/// A global.ini whose secret is the bytes 0 to 63.
fn known_secret(home: &Home, rest: &str) {
    let secret: String = (0..64).fold(String::new(), |digits, byte| digits + &format!("{byte:02X}"));
    home.settings(&format!("secret = {secret}\n{rest}"));
}

fn printed(home: &Home, args: &[&str]) -> String {
    home.run("mcp-fs", args).assert_success().stdout.clone()
}

#[test]
fn tokens_and_ports_derive_as_in_the_original() {
    let home = Home::create();
    known_secret(&home, "[instance code]\nuser.alice = 2\nuser.bob = -1\n");
    let alice = "http://127.0.0.1:26974/Bl4Mz1iszcgVSJ_WiS08o8spUbacrR16qRk7vZX74Gk/";
    let default = "http://127.0.0.1:26974/8EhrGIJRxLkXZ3zM1JKL4UqdibMcfU2KcvQX_ts4SD0/";

    assert_eq!(
        printed(&home, &["--print-url"]),
        "http://127.0.0.1:29966/3RTmyQvWXvaiahqlr-BI-y6lg2qbDdvJWP7STOMojWo/\n"
    );
    assert_eq!(printed(&home, &["--name", "code", "--print-url=alice"]), format!("{alice}\n"));
    assert_eq!(
        printed(&home, &["--name", "code", "--print-urls"]),
        format!("{default}  # user global:default (connect)\n{alice}  # user instance:alice\n")
    );
    home.run("mcp-fs", &["--name", "code", "--print-url=bob"]).assert_failure("bob is unknown or revoked");
    home.run("mcp-fs", &["--name", "code", "--print-url=alise"]).assert_failure("did you mean alice?");
    home.run("mcp-fs", &["--name", "code", "--print-url", "alice"]).assert_failure("write --print-url=alice");
    assert_eq!(printed(&home, &["--name", "code", "--print-url", "project"]).lines().count(), 2);
}

#[test]
fn settings_and_options_shape_the_url() {
    let home = Home::create();
    let node = home.sh("uname -n");
    for (settings, options, url) in [
        ("bind = :81", "", "http://127.0.0.1:81/one/"),
        ("bind = :81", "--bind localhost", "http://localhost:81/one/"),
        ("bind = :81", "--bind [::1]:82 --token a --token b", "http://[::1]:82/a/"),
        ("bind = 0.0.0.0:81", "", &format!("http://{}:81/one/", node.trim())),
        ("bind = :81\npath = /mcp", "--tls-cert c.pem", "https://127.0.0.1:81/one/mcp"),
        ("bind = :81\nurl_host = mcp.test\nurl_scheme = HTTPS", "", "https://mcp.test:81/one/"),
        ("bind = :0\nurl_host = mcp.test:443\nurl_scheme = https", "", "https://mcp.test/one/"),
    ] {
        let text = format!("[instance default]\ntokens = one , two\n{settings}\n");
        home.settings(&text);
        let args: Vec<_> = options.split_whitespace().chain(["--print-url"]).collect();
        assert_eq!(printed(&home, &args), format!("{url}\n"));
        assert_eq!(home.read(home.config_dir().join("global.ini")), text, "no secret was needed");
    }
}

#[test]
fn a_wrong_setting_is_named_without_its_secret_value() {
    let home = Home::create();
    for (line, message) in [
        ("bind = :0", "port is not known"),
        ("bind = 8080", "global.ini:2: bind: a port alone is written :8080"),
        ("bind = :99999", "a port from 0 to 65535"),
        ("tokens = hush/hush", "global.ini:2: tokens: a token is made of"),
        ("tokens = ,", "at least one token"),
        ("path = mcp", "a path starts with /"),
        ("plaintext = yes", "give loopback or any"),
        ("origins = app.test", "is not an origin"),
        ("hosts = http://a.test", "global.ini:2: hosts"),
        ("user.alice = 0", "global.ini:2: user.alice: a generation is"),
        ("connect_user = nobody", "there is no such user"),
        ("[global]\nsecret = hush", "global.ini:3: secret: it must be 128 hexadecimal digits"),
    ] {
        home.settings(&format!("[program mcp-fs]\n{line}\n"));
        assert_lacks(&home.run("mcp-fs", &["--print-url"]).assert_failure(message).stderr, "hush");
    }
}

#[test]
fn a_port_in_use_is_named() {
    let home = Home::create();
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap().to_string();
    let refused = home.run("mcp-fs", &["--bind", &address, "project"]);
    refused.assert_failure(&format!("cannot listen on {address}: the port is already in use"));
}

#[test]
fn the_manuals_walkthrough_reads_a_file_at_the_printed_url() {
    let home = Home::create();
    home.write("project/README", "hello\n");
    home.rules("fs-code", "[rule]\ndecision=allow\naction=read\nsandbox-grants=workdir-read\n");
    let server = Listening::start(&mut home.command("mcp-fs", &["--name", "code", "--bind", ":0", "project"]));

    let url = format!("$(mcp-fs --name code --bind :{} --print-url)", server.port);
    assert_contains(&home.sh(&format!("anyevent-mcp call file-read path=README --url {url}")), "hello");
}

#[test]
fn the_default_address_is_ipv4_loopback_alone() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    assert_contains(&server.log(), &format!("listening on 127.0.0.1:{}", server.port));
    assert_eq!(Wire::open(server.port).ask(&server.listing()).status, 200);
}

#[test]
fn a_stdio_server_makes_no_secret_and_reads_no_certificate() {
    let home = Home::create();
    let settings = "[program mcp-fs]\ntls_cert = /missing.pem\n";
    home.settings(settings);
    assert!(!home.fs().tools().is_empty());
    assert_eq!(home.read(home.config_dir().join("global.ini")), settings);
}
