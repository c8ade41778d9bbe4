//! The examples of services and tunnels, under a real systemd.

use super::systemd::Login;
use super::*;
use crate::support::machine::{SSH_HOST, wait_for_port};

/// Logs in with `~/src/project`, or skips the test.
macro_rules! log_in {
    ($script:expr) => {{
        need_level_1!();
        need_programs!("systemctl", "curl", "socat");
        let Some(login) = Login::start($script) else {
            return report_unchecked("systemd needs a control group, and none can be made");
        };
        furnish(&login);
        login.rules("fs-code", "[rule]\ndecision = allow\naction = read\nsandbox-grants = workdir-read\n");
        login
    }};
}

/// The HTTP status with which the server answers curl, which `prefix` may run elsewhere.
fn status(home: &Home, prefix: &str, url: &str) -> String {
    home.sh(&format!("{prefix} curl -so /dev/null -w '%{{http_code}}' {url}api/openapi.json || true"))
}

#[test]
fn a_service_answers_through_ssh_until_its_user_is_revoked_and_the_tunnel_removed() {
    need_programs!("ssh", "sshd");
    let login = log_in!(SSH_HOST);
    let output = login.follow(&Example::at("services.md"));
    assert_contains(&output, "code: active (running)");
    wait_for_port(&login, "127.0.0.1", 16586);
    let call =
        |place: &str, url: &str| login.sh(&format!("{place} anyevent-mcp call read-lines path=README.md --url {url}"));
    assert_contains(&call("", output.lines().last().unwrap()), "TODO: mroe");

    login.follow(&Example::at("services.md#tunnels"));
    let url = login.sh("mcp-fs --name code --bind :16586 --print-url=hosted");
    let (url, far) = (url.trim_end(), "ssh host.example.com");
    assert_eq!(status(&login, far, url), "000");
    login.follow(&Example::at("services.md#ssh--r"));
    wait_until("the tunnel", || status(&login, far, url) == "200");
    assert_contains(&call(far, url), "TODO: mroe");

    login.follow(&Example::at("services.md#removing-one"));
    wait_until("the tunnel's end", || status(&login, far, url) == "000");
    assert_eq!(status(&login, "", url), "404");
}

#[test]
fn the_settings_for_a_tunnel_admit_its_host_name_and_match_frps() {
    let login = log_in!("");
    login.settings(&Example::at("services.md#tunnels 2"));
    login.follow(&Example::at("services.md"));
    let frp: toml_edit::DocumentMut = Example::at("services.md#frp").parse().unwrap();
    let proxy = &frp["proxies"][0];
    let (host, port) = (proxy["customDomains"][0].as_str().unwrap(), proxy["localPort"].as_integer().unwrap());
    wait_for_port(&login, "127.0.0.1", port.try_into().unwrap());
    let public = login.sh("mcp-fs --name code --print-url");
    let path = public.trim_end().strip_prefix(&format!("https://{host}/")).unwrap();
    let status = |host| status(&login, "", &format!("-H 'Host: {host}' http://127.0.0.1:{port}/{path}"));
    assert_eq!([status(host), status("other.example.com")], ["200", "403"]);
}

/// A script that notes how it was started stands in for each tunnel.
#[test]
fn systemd_starts_the_tunnels_of_providers_with_their_words() {
    let login = log_in!("");
    let note = "#!/bin/sh\necho \"$CONTROL_PLANE_API_KEY\" \"$@\" >\"$0.started\"\nexec sleep infinity\n";
    for (example, program, words) in [
        (Example::at("services.md#cloudflared"), "cloudflared", login.absolute(".cloudflared/token")),
        (Example::at("services.md#ngrok"), "ngrok", " http 127.0.0.1:16586 ".into()),
        (Example::at("services.md#frp 2"), "frpc", login.absolute(".config/frpc.toml")),
        (Example::at("services.md#openais-tunnel-for-chatgpt"), "tunnel-client-runtime", "the-key run ".into()),
    ] {
        let started = login.script(format!("bin/{program}"), note) + ".started";
        login.shell(&example).env("CONTROL_PLANE_API_KEY", "the-key").run().assert_success();
        wait_until(program, || login.exists(&started) && login.read(&started).ends_with('\n'));
        assert_contains(&login.read(&started), &words);
    }
    assert_contains(&login.sh("anyevent-mcp call read-lines path=README.md -- ~/bin/my-mcp"), "TODO: mroe");
}
