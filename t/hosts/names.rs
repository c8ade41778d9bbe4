//! Which names are looked up and dialled. A preloaded resolver answers for all of them, with 127.0.0.1.

use super::*;

fn resolving(home: &Home, names: &[&str]) -> Session {
    let (source, library) = (repository().join("t/web/resolver.c"), home.absolute("resolver.so"));
    home.run("cc", &["-shared", "-fPIC", "-o", &library, source.to_str().unwrap(), "-ldl"]).assert_success();
    names.iter().for_each(|name| home.write(format!("hosts/{name}"), "127.0.0.1"));
    home.write("lookups", "");
    fs_in_environment(home, &[], &[("LD_PRELOAD", &library)])
}

#[test]
fn only_a_granted_name_is_looked_up_and_only_once() {
    need_programs!("curl", "cc");
    let (home, site) = (Home::create(), Site::start("x"));
    let others = ["site.test", "a.site.test.other.test", "asite.test"];
    let mut fs = resolving(&home, &[&others[..], &["a.site.test"]].concat());
    let urls = others.iter().chain(&["A.Site.test."]).map(|name| format!(" http://{name}:{}/", site.port));
    let ran = fs.sh(&["network:*.site.test", &site.grant()], &format!("curl -fs {}", urls.collect::<String>()));
    assert_eq!(ran.output(), "x");
    assert_eq!(ran.0["blocked_hosts"], json!(others.map(|name| format!("{name}:{}", site.port))));
    assert_eq!((home.read("lookups").as_str(), site.connections()), ("a.site.test\n", 1));
}

#[test]
fn a_name_that_leads_to_a_private_address_needs_that_granted_too() {
    need_programs!("curl", "cc");
    let (home, site) = (Home::create(), Site::start("x"));
    let mut fs = resolving(&home, &["site.test"]);
    let script = format!("curl -fsS http://site.test:{}/", site.port);
    let refused = fs.sh(&["network:site.test"], &script);
    let note = format!("{} (site.test has the private address 127.0.0.1)", site.grant());
    assert_contains(&refused.assert_failed("403").notes(), &note);
    assert_eq!(site.connections(), 0);
    assert_eq!(fs.sh(&["network:site.test", &site.grant()], &script).output(), "x");
    assert_contains(fs.sh(&["network:none.test"], "curl -sS http://none.test/").output(), "cannot reach none.test:80");
}

#[test]
fn a_granted_host_cannot_be_asked_for_another_site() {
    need_programs!("curl");
    let (home, site) = (Home::create(), Site::start("x"));
    let (mut fs, port) = (home.fs(), site.port);
    let by_header = format!("curl -fsS -H 'Host: other.localhost' http://localhost:{port}/");
    let by_tls = format!("curl -sS --connect-to ::localhost:{port} https://other.localhost/");
    for script in [&by_header, &by_tls] {
        let refused = fs.sh(&["network:localhost"], script);
        assert_eq!(refused.assert_failed("").0["blocked_hosts"], json!([format!("other.localhost:{port}")]));
        assert_contains(&refused.notes(), "a request to localhost asked for the site other.localhost");
    }
    assert!(site.requests().is_empty());
    assert_eq!(fs.sh(&["network:localhost", "network:other.localhost"], &by_header).output(), "x");
    assert_contains(&site.requests()[0], "host: other.localhost\r\n");
}
