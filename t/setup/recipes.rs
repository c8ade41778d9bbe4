//! The examples in docs/setup.md and docs/services.md.

use super::service::home_with_manager;
use crate::http::rig::Listening;
use crate::support::{Home, Run, SYSTEM_PATH, assert_contains, built_program};

const SETUP: &str = include_str!("../../docs/setup.md");
const SERVICES: &str = include_str!("../../docs/services.md");

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Runs all the shell examples of a page, in order.
fn run_examples(home: &Home, page: &str) -> String {
    home.mkdir("src/project");
    let path = format!("{}:{}:{SYSTEM_PATH}", home.absolute("bin"), built_program("").display());
    let finished = home.command("sh", &["-ec", &blocks(page, "sh").concat()]).env("PATH", path).run();
    finished.assert_success().stdout.clone()
}

#[test]
fn the_first_steps_end_with_a_server_that_answers() {
    assert_contains(&run_examples(&Home::create(), SETUP), "claude-code project: mcp-fs answers");
}

/// The tunnels themselves would reach beyond this machine, so only their units are checked.
#[test]
fn every_recipe_makes_a_valid_unit() {
    need_programs!("systemd-analyze");
    let home = home_with_manager();
    for program in ["ssh", "cloudflared", "ngrok", "frpc", "tunnel-client-runtime", "loginctl"] {
        home.script(format!("bin/{program}"), "#!/bin/sh\n");
    }
    let script = format!("```sh\nexport CONTROL_PLANE_API_KEY=key\n```{SERVICES}");
    assert_eq!(run_examples(&home, &script).matches("Started it").count(), 6);
}

#[test]
fn the_settings_for_a_tunnel_admit_its_host_name() {
    need_programs!("curl");
    let home = Home::create();
    home.settings(&blocks(SERVICES, "ini").concat());
    let url = home.run("mcp-fs", &["--name", "code", "--print-url"]).stdout;
    assert!(url.starts_with("https://mcp.example.com/"), "{url}");
    let server = Listening::fs(&home, &["--name", "code"]);
    let status = |host: &str| {
        let (host, url) = (format!("Host: {host}"), format!("{}api/openapi.json", server.url()));
        home.run("curl", &["-so", "/dev/null", "-w", "%{http_code}", "-H", &host, &url]).stdout
    };
    assert_eq!([status("mcp.example.com"), status("other.example.com")], ["200", "403"]);
}
