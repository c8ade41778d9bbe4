//! TLS on the listener's port, with curl as the client.

use super::rig::{Certificates, Listening, TOKEN, example};
use crate::support::*;

fn curl(home: &Home, certificates: &Certificates, port: u16, rest: &str, args: &[&str]) -> Finished {
    let url = format!("https://localhost:{port}{rest}");
    home.command("curl", &["-sS", "--cacert", &certificates.authority, &url]).args(args).run()
}

#[test]
fn one_port_takes_tls_and_local_plaintext() {
    need_programs!("openssl", "curl");
    let home = Home::create();
    let certificates = Certificates::create(&home, "tls");
    let server = Listening::fs(&home, &certificates.options());
    let text = "0123456789abcde\n".repeat(200_000);
    home.write("write.json", json!({"path": "big.txt", "text": text}).to_string());

    for versions in [&["--tlsv1.3"][..], &["--tlsv1.2", "--tls-max", "1.2"]] {
        let post = |tool: &str, body: &str| {
            let args = [versions, &["-H", "Content-Type: application/json", "--data-binary", body]].concat();
            let finished = curl(&home, &certificates, server.port, &format!("/{TOKEN}/api/{tool}"), &args);
            finished.assert_success().stdout.parse::<Value>().unwrap()
        };
        assert_eq!(post("file-write", "@write.json")["bytes"], text.len());
        assert!(
            post("file-read", r#"{"path": "big.txt", "max_bytes": 1000000}"#)["text"].as_str().unwrap().len() > 500_000
        );
        assert!(home.read("project/big.txt") == text);
    }
    assert_eq!(server.ask(&server.listing()).status, 200);
}

#[test]
fn either_option_alone_may_name_a_file_with_both_parts() {
    need_programs!("openssl", "curl");
    let home = Home::create();
    let certificates = Certificates::create(&home, "tls");
    let both = home.read(&certificates.certificate) + &home.read(&certificates.key);
    home.write("both.pem", format!("\u{FEFF}{}", both.replace('\n', "\r\n")));
    for option in ["--tls-cert", "--tls-key"] {
        let server = Listening::fixture(&home, &[option, "both.pem"]);
        assert_eq!(curl(&home, &certificates, server.port, "/health", &[]).assert_success().stdout, "ok\n");
    }
}

#[test]
fn unusable_files_stop_the_server_and_are_named() {
    need_programs!("openssl");
    let home = Home::create();
    let [ours, other] = ["ours", "other"].map(|name| Certificates::create(&home, name));
    for (args, message) in [
        (&["--tls-cert", "missing.pem"][..], "cannot read missing.pem"),
        (&["--tls-cert", &ours.certificate], "holds no unencrypted PEM private key"),
        (&["--tls-key", &ours.key], "holds no PEM certificate"),
        (&["--tls-cert", &ours.certificate, "--tls-key", &other.key], "does not belong to the first certificate"),
    ] {
        example(&home, "conformance", &["--bind", ":0"]).args(args).run().assert_failure(message);
    }
}

#[test]
fn broken_tls_ends_that_connection_only() {
    need_programs!("openssl", "curl");
    let home = Home::create();
    let [certificates, other] = ["tls", "other"].map(|name| Certificates::create(&home, name));
    let server = Listening::fixture(&home, &certificates.options());
    for hello in [&b"\x16\x03\x01\x00\x05\x01\x00\x00\x01x"[..], b"\x16\x03\x01\xff\xff", b"\x16 not TLS at all"] {
        let alert = server.connect().send(hello).rest();
        assert!(alert.first().is_none_or(|kind| *kind == 0x15), "{alert:?}");
    }
    curl(&home, &other, server.port, "/health", &[]).assert_failure("certificate");
    curl(&home, &certificates, server.port, "/health", &[]).assert_success();
    server.wait_for_log("refused TLS from 127.0.0.1:");
}

#[test]
fn tls_to_a_port_without_it_fails_at_once_and_the_log_says_why() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    server.connect().send(b"\x16\x03\x01\x02\x00").rest();
    server.wait_for_log("--tls-cert");
}

/// In a network namespace of its own, where a documentation address stands for another machine.
#[test]
fn with_tls_plaintext_from_elsewhere_is_refused_unless_allowed() {
    need_programs!("openssl", "curl", "unshare", "ip");
    let home = Home::create();
    if !home.run("unshare", &["-rn", "true"]).status.success() {
        skip!("this host allows no network namespace");
    }
    let Certificates { certificate, key, .. } = Certificates::create(&home, "tls");
    let answer = |setting: &str| {
        let script = format!(
            "ip link set lo up; ip address add 192.0.2.1/32 dev lo
            mcp-fs --bind 192.0.2.1:8080 --token t --tls-cert {certificate} --tls-key {key} {setting} project &
            trap 'kill $!' EXIT
            curl -s --retry 30 --retry-delay 1 --retry-connrefused -H 'Host: any.test' http://192.0.2.1:8080/health"
        );
        home.run("unshare", &["-rn", "sh", "-ec", &script]).assert_success().stdout.clone()
    };
    assert_contains(&answer(""), "use https://");
    assert_eq!(answer("--set plaintext=any"), "ok\n");
    assert_contains(&answer("--set plaintext=any --set hosts=mine.test"), "the setting hosts");
}
