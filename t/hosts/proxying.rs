//! What gets through the proxy, and what does not.

use super::*;
use crate::http::rig::{Certificates, Listening};
use crate::jobs::Job;

#[test]
fn curl_and_git_reach_the_granted_server_only_by_proxy_or_otherwise() {
    need_programs!("curl", "git");
    for home in homes() {
        init_repository(&home);
        home.sh("git clone -q --bare . ../site/repo; git -C ../site/repo update-server-info");
        let [granted, other] = ["granted", "other"].map(|text| Site::serving(text, &home.path("site")));
        let (mut fs, grant) = (home.fs(), granted.grant());
        let grants = &[grant.as_str()];

        let url = granted.url();
        let script = format!("curl -fsS {url}; curl -fsSp {url}; git clone -q {url}repo /tmp/c; cat /tmp/c/a.txt");
        let reached = fs.sh(grants, &script);
        assert_eq!((reached.output(), reached.0.get("blocked_hosts")), ("grantedgrantedone\n", None));

        let url = other.url();
        for script in [format!("curl -fsS {url}"), format!("curl -fsSp {url}"), format!("git clone {url}repo /tmp/c")] {
            let refused = fs.sh(grants, &script);
            assert_eq!(refused.assert_failed("403").0["blocked_hosts"], json!([format!("127.0.0.1:{}", other.port)]));
            assert_contains(&refused.notes(), &other.grant());
        }
        assert_contains(&home.audit().last().unwrap()["notes"].to_string(), &other.grant());
        for script in [format!("curl -sS --noproxy '*' {url}"), format!("git -c http.proxy= clone {url}repo /tmp/c")] {
            // Once in thousands of runs, the proxy's own port inside has the other server's number, and it refuses.
            let mut runs = (0..2).map(|_| fs.sh(grants, &script));
            let direct = runs.find(|ran| !ran.0.to_string().contains("proxy cannot serve")).unwrap();
            assert_contains(&direct.assert_failed("onnect").notes(), "a program that ignores it");
        }
        assert_contains(&fs.sh(READ, &format!("curl -sS {url}")).notes(), "add network:HOST");
        assert_eq!(other.connections(), 0);
    }
}

#[test]
fn tls_goes_through_a_tunnel_untouched() {
    need_programs!("curl", "openssl");
    if !cfg!(feature = "tls") {
        skip!("built without TLS");
    }
    let home = Home::create();
    let certificates = Certificates::create(&home, "tls");
    home.write("project/ca.pem", home.read(&certificates.authority));
    let server = Listening::fs(&home, &certificates.options());
    let script = format!("curl -sS --cacert ca.pem -w '%{{http_code}}' https://localhost:{}/health", server.port);
    assert!(home.fs().sh(&["workdir-read", "network:localhost"], &script).output().ends_with("200"));
}

#[test]
fn bodies_arrive_whole_and_the_proxys_own_headers_stay_behind() {
    need_programs!("curl");
    let (home, site) = (Home::create(), Site::start(""));
    let script = format!(
        "cd /tmp; head -c 5000000 /dev/urandom > sent
        for way in -p --no-proxytunnel; do
            curl -fsS $way -U user:secret --data-binary @sent -o back '{}a%20b?c=d'; cmp sent back
        done",
        site.url()
    );
    home.fs().sh(&[&site.grant()], &script).output();
    assert_eq!(site.requests().len(), 2);
    for head in site.requests() {
        assert!(head.starts_with("post /a%20b?c=d http/1.1\r\n") && !head.contains("proxy-"), "{head}");
    }
}

#[test]
fn a_second_request_is_checked_like_the_first_and_goes_to_its_own_host() {
    need_programs!("curl");
    let home = Home::create();
    let [one, two, other] = ["one ", "two ", "other"].map(Site::start);
    let script = format!("curl -sS {} {} {} {}", one.url(), two.url(), one.url(), other.url());
    let ran = home.fs().sh(&[&one.grant(), &two.grant()], &script);
    assert_eq!(ran.output(), format!("one two one the sandbox lacks the grant {}\n", other.grant()));
    assert_eq!((one.requests().len(), other.connections()), (2, 0));
}

#[test]
fn more_connections_than_the_limit_take_turns_and_all_end_with_the_command() {
    need_programs!("curl");
    let (home, site) = (Home::create(), Site::start("x"));
    let mut fs = home.fs();
    let script = format!("curl -fs -Z --parallel-immediate --parallel-max 200 '{}[1-200]'", site.url());
    assert_eq!(fs.sh(&[&site.grant()], &script).output(), "x".repeat(200));
    wait_until("the proxy's threads to end", || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", fs.process().id)).unwrap().flatten();
        let mut names = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
        names.all(|name| !name.starts_with("prox") && name != "upload\n")
    });
}

#[test]
fn what_is_not_a_proxy_request_is_refused_and_a_closed_port_is_named() {
    need_programs!("curl");
    let (home, site) = (Home::create(), Site::start("x"));
    let mut fs = home.fs();
    let grants = &["network:127.0.0.1"];
    for target in ["/", &format!("ftp://127.0.0.1:{}/", site.port), "http://127.0.0.1:99999/", "http://127.1/"] {
        let ran = fs.sh(grants, &format!("curl -sS --request-target '{target}' {}", site.url()));
        assert_contains(ran.output(), "the sandbox's proxy cannot serve this request");
    }
    fs.sh(grants, &format!("curl -sS --socks5 ${{http_proxy#http://}} {}", site.url())).assert_failed("SOCKS");
    assert_eq!(site.connections(), 0);

    // The port of a connected socket stays ours, and takes no connections.
    let held = std::net::TcpStream::connect(("127.0.0.1", site.port)).unwrap();
    let closed = held.local_addr().unwrap();
    assert_contains(fs.sh(grants, &format!("curl -sS http://{closed}/")).output(), &format!("cannot reach {closed}"));
}

#[test]
fn the_variables_replace_the_owners_and_come_only_with_a_proxy() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "env.proxy=HTTPS_PROXY=http://proxy.test"]);
    let script = "echo $HTTPS_PROXY ${no_proxy-} ${NODE_USE_ENV_PROXY-}";
    let proxied = fs.sh(&["network:a.test", "network:localhost:80"], script);
    assert!(proxied.output().starts_with("http://127.0.0.1:") && proxied.output().ends_with(" 127.0.0.1,::1 1\n"));
    assert_eq!(fs.sh(&["network:a.test", "network"], script).output(), "http://proxy.test\n");
}

#[test]
fn a_job_and_exec_cmd_have_the_proxy_too() {
    need_programs!("curl");
    let (home, site, other) = (Home::create(), Site::start("granted"), Site::start("other"));
    let script = format!("curl -sS {}; curl -fs {} || true", site.url(), other.url());
    let direct = home.run("mcp-fs", &["--exec-cmd", &site.grant(), "--", "sh", "-c", &script]);
    assert_eq!(direct.assert_success().stdout, "granted");
    assert_contains(&direct.stderr, &other.grant());

    let mut fs = home.fs();
    let arguments = json!({"interactive": true, "sandbox_grants": [site.grant()]});
    let mut job = Job::start(&mut fs, &format!("read go; {script}"), arguments);
    let ran = Ran(job.call(&mut fs, "input", json!({"stdin": "\n", "wait": 50})).clone());
    assert_eq!((ran.output(), ran.0["blocked_hosts"].as_array().unwrap().len()), ("granted", 1));
    let end = home.audit().into_iter().find(|record| record["notes"][0] == format!("job {} ended", job.id));
    assert_contains(&end.unwrap()["notes"].to_string(), &other.grant());
}

#[test]
fn a_client_that_gives_up_on_a_silent_server_frees_its_connection() {
    use std::io::{BufRead, BufReader, Read};
    need_programs!("curl");
    let (home, door) = (Home::create(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (mut fs, place) = (home.fs(), door.local_addr().unwrap());
    let arguments = json!({"interactive": true, "sandbox_grants": [format!("network:{place}")]});
    let mut job = Job::start(&mut fs, &format!("curl -s http://{place}/ & read go; kill $!; sleep 600"), arguments);
    door.set_nonblocking(true).unwrap();
    let peer = wait_for("the request", || door.accept().ok()).0;
    peer.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let mut peer = BufReader::new(peer);
    peer.fill_buf().unwrap();
    job.call(&mut fs, "input", json!({"stdin": "\n", "wait": 0}));
    peer.read_to_end(&mut Vec::new()).unwrap();
}
