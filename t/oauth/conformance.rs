//! The conformance suite's authorization scenarios for clients, apart from the optional extensions.

use crate::support::*;

fn passes_every_scenario_of(revision: &str, count: usize) {
    let listed = conformance(&Home::create()).args(["list", "--client"]).run();
    let lines = listed.stdout.lines().filter(|line| line.contains(" auth/") && line.contains(revision));
    let scenarios: Vec<_> = lines.map(|line| line.split_whitespace().nth(1).unwrap()).collect();
    assert_eq!(scenarios.len(), count, "{scenarios:?}");
    let client = repository().join("t/oauth/conformance-client.sh");
    let failure = |scenario: &&str| {
        let home = Home::create();
        let words = ["client", "--scenario", scenario, "--spec-version", revision, "--command"];
        let finished = conformance(&home).args(words).arg(&client).run();
        (!finished.status.success()).then(|| format!("{scenario}:\n{}{}", finished.stdout, finished.stderr))
    };
    let failures: Vec<_> = scenarios.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_scenarios_of_2026_07_pass() {
    need_clients!();
    passes_every_scenario_of("2026-07-28", 25);
}

#[test]
fn the_scenarios_of_2025_11_pass() {
    need_clients!();
    passes_every_scenario_of("2025-11-25", 14);
}

#[test]
fn the_scenarios_of_2025_03_pass() {
    need_clients!();
    passes_every_scenario_of("2025-03-26", 2);
}
