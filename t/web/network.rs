//! Names, addresses, proxies and certificates.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use super::rig::{ALLOW, allow_rule, fetch, open, resolver, resolving};
use super::site::{Site, response};
use crate::ask::rig::Script;
use crate::http::rig::{Certificates, Listening};
use crate::support::*;

fn named(site: &Site) -> Value {
    json!({"url": format!("http://site.test:{}/", site.address.port())})
}

#[test]
fn a_name_is_looked_up_only_after_approval_and_a_private_answer_needs_the_grant() {
    need_programs!("cc");
    let (home, site) = (Home::create(), Site::serving("", ""));
    let mut server = open(&mut resolving(&home, &["site.test"], &[]));
    server.call("request", named(&site)).assert_tool_error("Permission denied");
    assert_eq!(home.read("lookups"), "");

    home.rules("http-default", &allow_rule("GET", "^", ""));
    let port = site.address.port();
    for host in ["site.test", "SITE.test.", "localhost", "app.localhost", "127.1", "2130706433", "[::ffff:127.0.0.1]"] {
        let reply = server.call("request", json!({"url": format!("http://{host}:{port}/")}));
        reply.assert_tool_error("sandbox-grants=private-network");
    }
    assert_eq!((&*home.read("lookups"), site.seen().len()), ("site.test\nsite.test\n", 0));

    home.rules("http-default", &allow_rule("GET", "^", "private-network"));
    fetch(&mut server, named(&site));
    assert_eq!(site.seen()[0].header("host"), Some(&*format!("site.test:{port}")));
    server.call("request", json!({"url": "http://unknown.test/"})).assert_tool_error("cannot find the address");
}

#[test]
fn the_address_that_was_judged_is_the_one_dialled() {
    need_programs!("cc");
    let (home, judged) = (Home::create(), Site::serving("", "judged"));
    let elsewhere = SocketAddr::from(([127, 0, 0, 2], judged.address.port()));
    let _moved = Site::start_at(elsewhere, |_, mut socket| socket.write_all(&response(200, "", "moved")));
    home.rules("http-default", &allow_rule("GET", "^", ""));
    let mut person = Script::new(&home);
    let mut server = person.serve(resolving(&home, &["site.test"], &["--ask", "helper"]));
    for (address, body) in [("127.0.0.1", "judged"), ("127.0.0.2", "moved")] {
        let id = server.begin_call("request", named(&judged));
        let asked = person.next();
        assert_contains(&asked.request.to_string(), address);
        home.write("hosts/site.test", "127.0.0.2");
        asked.allow_once();
        assert_eq!(server.reply(id).object()["body"], body);
    }
    assert_eq!(home.read("lookups").lines().count(), 2);
}

#[test]
fn each_scheme_goes_through_its_own_proxy_unless_the_host_is_exempt() {
    need_programs!("cc");
    let (home, direct) = (Home::create(), Site::serving("", "direct"));
    let (plain, tunnel) = (Site::serving("", "proxied"), Site::answering(|_| response(403, "", "")));
    home.rules("http-default", &allow_rule("GET", "^", ""));
    let mut command = resolving(&home, &["site.test"], &[]);
    command.env("http_proxy", plain.url("").replace("//", "//me:hush@")).env("HTTPS_PROXY", tunnel.url(""));
    let mut server = open(command.env("NO_PROXY", "").env("no_proxy", "other.test, site.test"));
    let far = json!({"url": "http://far.test/a"});
    server.call("request", far.clone()).assert_tool_error("private-network");

    home.rules("http-default", &allow_rule("GET", "^", "private-network"));
    assert_eq!(fetch(&mut server, far)["body"], "proxied");
    assert_eq!(plain.seen()[0].header("proxy-authorization"), Some("Basic bWU6aHVzaA=="));
    server.call("request", json!({"url": "https://far.test/"})).assert_tool_error("through the proxy");
    assert_eq!(fetch(&mut server, named(&direct))["body"], "direct");
    assert_eq!(fetch(&mut server, json!({"url": direct.url("/")}))["body"], "direct");
    assert_eq!([plain.lines(), tunnel.lines()], [["GET http://far.test/a"], ["CONNECT far.test:443"]]);

    let mut server = open(resolving(&home, &["site.test"], &[]).env("http_proxy", "not a proxy"));
    server.call("request", named(&direct)).assert_tool_error("http_proxy");
}

#[test]
fn a_proxy_that_speaks_tls_is_reached_for_a_plain_url_too() {
    need_programs!("cc", "openssl");
    let home = Home::create();
    let own = Certificates::create(&home, "own");
    let proxy = Listening::fs(&home, &[&own.options()[..], &["--set", "hosts=far.test"]].concat());
    let mut command = resolving(&home, &[], &ALLOW);
    command.env("http_proxy", format!("https://127.0.0.1:{}", proxy.port)).env("SSL_CERT_FILE", &own.authority);
    assert_eq!(fetch(&mut open(&mut command), json!({"url": "http://far.test/health"}))["status"], 200);
}

#[test]
fn a_socks_proxy_is_used() {
    need_programs!("cc");
    let (home, listener) = (Home::create(), TcpListener::bind("127.0.0.1:0").unwrap());
    let proxy = format!("socks5h://{}", listener.local_addr().unwrap());
    let answers = [vec![5, 0], vec![5, 0, 0, 1, 0, 0, 0, 0, 0, 0], response(200, "", "socks")];
    thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        answers.iter().try_for_each(|answer| socket.read(&mut [0; 999]).and_then(|_| socket.write_all(answer)))
    });
    let mut server = open(resolving(&home, &[], &ALLOW).env("ALL_PROXY", proxy));
    assert_eq!(fetch(&mut server, json!({"url": "http://far.test/"}))["body"], "socks");
}

#[test]
fn certificates_are_verified_against_the_systems_roots_or_a_named_file() {
    need_programs!("cc", "openssl");
    let home = Home::create();
    let (own, other) = (Certificates::create(&home, "own"), Certificates::create(&home, "other"));
    let site = Listening::fs(&home, &own.options());
    let health = |host: &str| json!({"url": format!("https://{host}:{}/health", site.port)});
    for variable in ["SSL_CERT_FILE", "PERL_ANYEVENT_CA_FILE"] {
        let mut command = resolving(&home, &["site.test"], &ALLOW);
        let mut server = open(command.env(variable, &own.authority));
        assert_eq!(fetch(&mut server, health("localhost"))["body"], "ok\n");
        server.call("request", health("site.test")).assert_tool_error("cannot trust").assert_tool_error("use a name");
        let mut server = open(command.env(variable, &other.authority));
        server.call("request", health("localhost")).assert_tool_error("nothing was sent").assert_tool_error("CA_FILE");
    }
    // This is what OpenSSL makes by default.
    home.sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout ~/k -out ~/c 2>&1");
    let site = Listening::fs(
        &home,
        &Certificates { certificate: home.absolute("c"), key: home.absolute("k"), ..own }.options(),
    );
    let mut server = open(resolving(&home, &[], &ALLOW).env("SSL_CERT_FILE", home.path("c")));
    server.call("request", json!({"url": format!("https://localhost:{}/", site.port)})).assert_tool_error("CA:FALSE");
}

#[test]
fn no_name_server_decides_where_a_login_or_a_client_finds_localhost() {
    need_programs!("cc");
    let home = Home::create();
    let library = resolver(&home, &[]);
    for command in [["login", "notes"], ["tools", "--url"]] {
        let site = Site::answering(|_| response(404, "", ""));
        let url = format!("http://notes.localhost:{}/mcp", site.address.port());
        home.command("anyevent-mcp", &command).arg(url).env("LD_PRELOAD", &library).run().assert_failure("404");
        assert_eq!((&*site.lines()[0], &*home.read("lookups")), ("POST /mcp", ""));
    }
}
