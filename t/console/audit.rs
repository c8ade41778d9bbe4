//! Searching the audit trail.

use super::rig::write_trail;
use super::start;
use crate::support::*;

fn numbers(records: &[Value]) -> Vec<u64> {
    records.iter().map(|record| record["seq"].as_u64().unwrap()).collect()
}

#[test]
fn filters_select_among_real_records() {
    let (home, mut console) = start();
    let owner = console.sign_in();
    assert_eq!(owner.search(json!({})), [] as [Value; 0]);
    home.write("project/Été \"q\".txt", "");
    let mut fs = home.fs_with(&["--auto-deny", "file-write"]);
    fs.call("file-read", json!({"path": "a.txt"})).assert_ok();
    fs.call("file-read", json!({"path": "Été \"q\".txt"})).assert_ok();
    fs.call("file-write", json!({"path": "b\u{202E}.txt", "text": ""})).assert_tool_error("denied");
    wait_until("three records", || home.audit().len() == 3);
    for (query, expected) in [
        (json!({}), &[3, 2, 1][..]),
        (json!({"outcome": "denied"}), &[3]),
        (json!({"program": "mcp-fs", "tool": " file-read "}), &[2, 1]),
        (json!({"tool": "file"}), &[]),
        (json!({"user": "global:ann"}), &[]),
        (json!({"text": "éTÉ \"Q\".txt READ"}), &[2]),
        (json!({"text": "decided_by"}), &[]),
        (json!({"text": ".*"}), &[]),
    ] {
        assert_eq!(numbers(&owner.search(query.clone())), expected, "{query}");
    }
    assert_contains(owner.search(json!({}))[0]["subject"].as_str().unwrap(), r"b\u{202E}.txt");
    assert_contains(owner.call("audit/verify", json!({}))["done"].as_str().unwrap(), "Intact: 3 records");

    let trail = home.state_dir().join("audit.jsonl");
    home.write(&trail, home.read_bytes(&trail).into_iter().chain(*b"[\xFF\n").collect::<Vec<_>>());
    assert_eq!(owner.search(json!({}))[0]["facts"]["outcome"], json!(["damaged"]));
    owner.refused("audit/verify", json!({}), "audit.jsonl:4: this line is not a record");
}

#[test]
fn pages_cover_every_file_once_and_dates_bound_them() {
    let (home, mut console) = start();
    let owner = console.sign_in();
    write_trail(&home, 450);
    assert_eq!(numbers(&owner.search(json!({}))), Vec::from_iter((1..=450).rev()));
    let days = json!({"since": "2026-03-02T12:00:00.000Z", "until": "2026-03-04T12:00:00.000Z"});
    assert_eq!(numbers(&owner.search(days)), Vec::from_iter((51..=150).rev()));
    owner.refused("audit", json!({"cursor": "x"}), "search again");
}

#[test]
fn the_first_page_of_a_million_records_reads_only_its_own() {
    need_level_1!();
    let (home, mut console) = start();
    let owner = console.sign_in();
    write_trail(&home, 1_000_000);
    let first = owner.call("audit", json!({}));
    assert_eq!((&first["records"][0]["seq"], &first["searched"]), (&json!(1_000_000), &json!(100)));
    let rare = owner.call("audit", json!({"text": "file7.rs"}));
    assert!(rare["searched"].as_u64().unwrap() < 100_000 && rare["cursor"].is_string(), "{rare}");
}
