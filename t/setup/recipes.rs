//! The examples in docs/setup.md and docs/services.md.

use super::service::home_with_manager;
use crate::http::rig::Listening;
use crate::support::{Example, Home, Run, assert_contains};

#[test]
fn the_first_steps_end_with_a_server_that_answers() {
    let home = Home::create();
    home.mkdir("src/project");
    assert_contains(&Example::at("setup.md").run(&home), "claude-code project: mcp-fs answers");
}

#[test]
fn doctor_reports_as_shown() {
    let home = Home::create();
    home.write(".codex/config.toml", "[mcp_servers.project]\ncommand = 'mcp-fs'\nargs = ['project']\n");
    let report = home.run("anyevent-mcp", &["doctor"]);
    Example::at("setup.md#doctor").lines().for_each(|line| assert_contains(&report.stdout, line.trim_end_matches('…')));
}

/// The tunnels themselves would reach beyond this machine, so only their units are checked.
#[test]
fn every_recipe_makes_a_valid_unit() {
    need_programs!("systemd-analyze");
    let home = home_with_manager();
    home.mkdir("src/project");
    for program in ["ssh", "cloudflared", "ngrok", "frpc", "tunnel-client-runtime", "loginctl"] {
        home.script(format!("bin/{program}"), "#!/bin/sh\n");
    }
    let recipes = Example::at("services.md")
        .then(&Example::at("services.md#tunnels"))
        .then(&Example::at("services.md#ssh--r"))
        .then(&Example::at("services.md#cloudflared"))
        .then(&Example::at("services.md#ngrok").with("mcp.example.com", "127.0.0.1:443"))
        .then(&Example::at("services.md#frp 2"))
        .then(&Example::at("services.md#openais-tunnel-for-chatgpt"))
        .then(&Example::at("services.md#removing-one"));
    let finished = recipes.shell(&home).env("CONTROL_PLANE_API_KEY", "key").run();
    assert_eq!(finished.assert_success().stdout.matches("Started it").count(), 6);
    assert!(!home.exists(".config/systemd/user/anyevent-mcp-ssh.service"));
    assert_contains(&home.sh("~/bin/my-mcp 2>&1 </dev/null"), "fs-code.ini");
}

#[test]
fn the_settings_for_a_tunnel_admit_its_host_name() {
    need_programs!("curl");
    let (home, settings) = (Home::create(), Example::at("services.md#tunnels 2"));
    home.settings(&settings);
    let url = home.run("mcp-fs", &["--name", "code", "--print-url"]).stdout;
    assert!(url.starts_with("https://mcp.example.com/"), "{url}");
    let server = Listening::fs(&home, &["--name", "code"]);
    let status = |host: &str| {
        let (host, url) = (format!("Host: {host}"), format!("{}api/openapi.json", server.url()));
        home.run("curl", &["-so", "/dev/null", "-w", "%{http_code}", "-H", &host, &url]).stdout
    };
    let frp: toml_edit::DocumentMut = Example::at("services.md#frp").parse().unwrap();
    let proxy = &frp["proxies"][0];
    assert_contains(&settings, &format!("bind = :{}\n", proxy["localPort"].as_integer().unwrap()));
    assert_eq!([status(proxy["customDomains"][0].as_str().unwrap()), status("other.example.com")], ["200", "403"]);
}
