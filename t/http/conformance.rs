//! The official conformance suite.

use std::collections::BTreeMap;
use std::fs;

use super::rig::Listening;
use crate::support::*;

/// The scenarios that need not pass, by the start of their names, each with its reason.
const LEFT_OUT: [(&str, &str); 1] =
    [("tasks-", "the optional extension io.modelcontextprotocol/tasks, which we do not advertise")];

/// What mcp-fs must pass: every scenario that needs no `test_*` tool, prompt or resource.
const WITHOUT_FIXTURE: [(&str, &[&str]); 2] = [
    (
        "2025-11-25",
        &[
            "server-initialize",
            "ping",
            "tools-list",
            "server-session-lifecycle",
            "server-sse-multiple-streams",
            "dns-rebinding-protection",
        ],
    ),
    (
        "2026-07-28",
        &[
            "tools-list",
            "server-sse-multiple-streams",
            "dns-rebinding-protection",
            "http-header-validation",
            "input-required-result-unsupported-methods",
            "server-stateless",
        ],
    ),
];

/// The checks of `server-stateless` that call a `test_*` tool.
const CHECKS_WITH_FIXTURE: [&str; 4] = [
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
];

/// Runs all that a revision requires, and returns how that ended and each scenario's checks.
pub fn run_suite(home: &Home, server: &Listening, revision: &str) -> (Finished, BTreeMap<String, Vec<Value>>) {
    let finished =
        conformance(home).args(["server", "--url", &server.url(), "--requirements", revision, "-o", revision]).run();
    let read = |entry: fs::DirEntry| {
        // server-SCENARIO-YYYY-MM-DDTHH-MM-SS-MMMZ
        let folder = entry.file_name().into_string().unwrap();
        let scenario = folder.strip_prefix("server-").unwrap().rsplitn(7, '-').last().unwrap().to_owned();
        (scenario, serde_json::from_str(&home.read(entry.path().join("checks.json"))).unwrap())
    };
    (finished, fs::read_dir(home.path(revision)).unwrap().map(Result::unwrap).map(read).collect())
}

fn has_status(check: &Value, statuses: &[&str]) -> bool {
    statuses.iter().any(|status| check["status"] == *status)
}

#[test]
fn the_fixture_passes_in_full_with_no_warning_or_skip() {
    need_clients!();
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    for (revision, count) in [("2025-11-25", 33), ("2026-07-28", 40)] {
        let (finished, mut scenarios) = run_suite(&home, &server, revision);
        finished.assert_success();
        scenarios.retain(|name, _| LEFT_OUT.iter().all(|(start, _)| !name.starts_with(start)));
        assert_eq!(scenarios.len(), count, "{:?}", scenarios.keys());
        for (name, checks) in scenarios {
            let faults: Vec<_> = checks.iter().filter(|check| !has_status(check, &["SUCCESS", "INFO"])).collect();
            assert!(faults.is_empty(), "{revision} {name}: {:#}", json!(faults));
        }
    }
}

#[test]
fn mcp_fs_passes_all_that_needs_no_fixture() {
    need_clients!();
    let home = Home::create();
    // The header scenario calls the first tool that is listed, with no arguments.
    let server = Listening::fs(&home, &["--read-only"]);
    for (revision, names) in WITHOUT_FIXTURE {
        let (_, scenarios) = run_suite(&home, &server, revision);
        for name in names {
            let checks =
                scenarios[*name].iter().filter(|check| CHECKS_WITH_FIXTURE.iter().all(|id| check["id"] != *id));
            let faults: Vec<_> = checks.clone().filter(|check| has_status(check, &["FAILURE", "WARNING"])).collect();
            assert!(faults.is_empty(), "{revision} {name}: {:#}", json!(faults));
            assert!(checks.clone().any(|check| has_status(check, &["SUCCESS"])), "{revision} {name} checked nothing");
        }
    }
}
