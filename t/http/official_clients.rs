//! The official Python and TypeScript clients over HTTP and HTTPS, directly and through nginx.

use std::path::Path;

use super::rig::{Certificates, Listening, Nginx, Post, TOKEN, Wire};
use crate::support::*;

/// Each client writes a file and reads it back several times.
fn every_client_works(home: &Home, origin: &str, certificates: &Certificates) {
    let text = "é\u{2028}\n".repeat(300_000);
    for (index, client) in Client::ALL.into_iter().enumerate() {
        let visit = match (index % 2 == 0) == origin.starts_with("https") {
            true => client.url(home, &format!("{origin}/{TOKEN}/")),
            false => client.url(home, &format!("{origin}/")).bearer(TOKEN),
        };
        let (path, visit) = (format!("{client:?}.txt"), visit.trust(Path::new(&certificates.authority)));
        let visit = visit.call("file-write", json!({"path": path, "text": text}));
        let report = (0..4).fold(visit, |visit, _| visit.call("file-read", json!({"path": path}))).run();

        assert!(report.tools.iter().any(|tool| tool["name"] == "grep") && !report.instructions.is_empty());
        assert!(home.read(format!("project/{path}")) == text, "{client:?}");
        assert!(report.results[1..].iter().all(|read| text.starts_with(read.object()["text"].as_str().unwrap())));
        std::fs::remove_file(home.path("project").join(path)).unwrap();
    }
}

fn fills_in_a_form(home: &Home, client: Client, url: &str) {
    let visit = client.url(home, url).answer(json!({"action": "accept", "content": {"name": "Ann"}}));
    let report =
        visit.call("test_input_required_result_elicitation", json!({})).call("test_tool_with_logging", json!({})).run();
    report.results[0].assert_text("Hello, Ann!");
    report.results[1].assert_text("Done.");
    assert_eq!(report.forms.len(), 1);
}

#[test]
fn they_work_over_http_and_https() {
    need_clients!();
    let home = Home::create();
    let certificates = Certificates::create(&home, "tls");
    let server = Listening::fs(&home, &certificates.options());
    for scheme in ["http", "https"] {
        every_client_works(&home, &format!("{scheme}://localhost:{}", server.port), &certificates);
    }
    assert_lacks(&server.log(), "refused");
}

#[test]
fn they_fill_in_forms() {
    need_clients!();
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    Client::ALL.into_iter().for_each(|client| fills_in_a_form(&home, client, &server.url()));
}

#[test]
fn they_work_through_nginx_that_spreads_calls_over_two_instances() {
    need_clients!();
    need_programs!("nginx");
    let home = Home::create();
    let certificates = Certificates::create(&home, "tls");
    for (scheme, tls) in [("http", None), ("https", Some(&certificates))] {
        let servers = [(); 2].map(|()| Listening::fs(&home, &[]));
        let in_turns = |documented: &str| documented.replace("hash $", "# hash $");
        let nginx = Nginx::start(&home, &servers, tls, in_turns);
        every_client_works(&home, &format!("{scheme}://localhost:{}", nginx.port), &certificates);

        for client in Client::ALL {
            servers.iter().for_each(|server| drop(server.wait_for_log(&format!("file-read path={client:?}.txt"))));
        }
    }
}

#[test]
fn forms_of_2025_clients_work_through_nginx_that_routes_by_session() {
    need_clients!();
    need_programs!("nginx");
    let home = Home::create();
    let servers = [(); 2].map(|()| Listening::fixture(&home, &[]));
    // nginx's default, under which an event stream has no chunks.
    let http_10 = |documented: &str| documented.replace("proxy_http_version", "# proxy_http_version");
    for nginx in [Nginx::start(&home, &servers, None, str::to_owned), Nginx::start(&home, &servers, None, http_10)] {
        for client in Client::ALL.into_iter().filter(|client| client.revision() != Revision::V2026_07) {
            fills_in_a_form(&home, client, &format!("http://localhost:{}/{TOKEN}/", nginx.port));
        }
    }
}

#[test]
fn a_2026_permission_form_works_through_nginx() {
    need_level_1!();
    need_programs!("nginx");
    let home = Home::create();
    let args = ["--bind", ":0", "--token", TOKEN, "--ask", "mcp", "project"];
    let servers = [(); 2].map(|()| Listening::start(&mut home.command("mcp-fs", &args)));
    let nginx = Nginx::start(&home, &servers, None, str::to_owned);
    let ask = |params: &Value| {
        let request = Post::mcp(&servers[0].path, Revision::V2026_07, "tools/call", params.clone());
        Wire::open(nginx.port).ask(&request).reply(200)
    };
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let mut params = json!({"name": "stat", "arguments": {"paths": ["."]}, "_meta": meta});
    let asked = ask(&params);
    let name = asked.result()["inputRequests"].as_object().unwrap().keys().next().unwrap().clone();
    params["requestState"] = asked.result()["requestState"].clone();
    params["inputResponses"] = json!({name: {"action": "decline"}});
    ask(&params).assert_tool_error("by the user");
}
