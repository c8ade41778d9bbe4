//! `audit` and `audit verify`.

use std::fs;

use super::*;
use crate::support::{assert_contains, assert_lacks};

const TRAIL: &str = ".local/state/anyevent-mcp/audit.jsonl";

fn make_records(home: &Home, count: usize) {
    let mut fs = open(&mut fs_command(home, &["--ask", "none"]));
    (0..count).for_each(|number| assert!(fs.call("file-read", file(&format!("f{number}"))).is_error()));
}

#[test]
fn the_list_says_who_decided() {
    let home = home();
    assert_contains(&owner(&home, &["audit", "verify"]).assert_success().stdout, "no records");
    home.write(RULES, "[rule]\ndecision=deny\naction=inspect\n");
    let mut fs = open(&mut fs_command(&home, &[]));
    fs.call("list", file("\x1b[2J")).assert_tool_error("denied");
    owner(&home, &["approve", &id_in(&fs.call("file-read", file("a.txt"))), "--yes"]).assert_success();
    fs.call("file-read", file("a.txt")).assert_ok();
    let listed = owner(&home, &["audit"]).stdout;
    let lines: Vec<_> = listed.lines().collect();
    assert_contains(lines[0], &format!(r"\u{{1B}}[2J [deny: rule {}:1]", home.absolute(RULES)));
    assert_contains(lines[1], "[deny: nobody]");
    assert_contains(lines[2], "a.txt [allow: the user, through anyevent-mcp approve]");
    assert_lacks(&listed, "alpha");
    assert_eq!(owner(&home, &["audit", "--json"]).stdout, home.read(TRAIL));
    assert_eq!(owner(&home, &["audit", "--denied", "--limit", "1"]).stdout.trim_end(), lines[1]);
}

#[test]
fn a_limited_list_reads_no_further_back_than_it_shows() {
    let home = home();
    make_records(&home, 3);
    let records = home.read(TRAIL);
    home.write(TRAIL, format!("damaged\n{records}"));
    let latest = |count| owner(&home, &["audit", "--json", "--limit", count]);
    let (none, two, all) = (latest("0"), latest("2"), latest("4"));
    assert_eq!([&none.stdout, &two.stdout, &two.stderr], ["", records.split_once('\n').unwrap().1, ""]);
    assert_eq!(all.stdout, records);
    assert_contains(&all.stderr, "is not a record");
    assert_contains(&owner(&home, &["audit"]).stderr, "audit.jsonl:1: this line is not a record");
}

#[test]
fn verify_finds_each_altered_or_removed_record() {
    let home = home();
    make_records(&home, 4);
    let intact = home.read(TRAIL);
    assert_contains(&owner(&home, &["audit", "verify"]).assert_success().stdout, "Intact: 4 records");
    for (index, line) in intact.split_inclusive('\n').enumerate() {
        home.write(TRAIL, intact.replace(line, &line.replace("deny", "allow")));
        owner(&home, &["audit", "verify"])
            .assert_failure("altered")
            .assert_failure(&format!("audit.jsonl:{}:", index + 1));
        home.write(TRAIL, intact.replace(line, ""));
        owner(&home, &["audit", "verify"]).assert_failure(&format!("record {} is missing", index + 1));
    }
    make_records(&home, 1);
    owner(&home, &["audit", "verify"]).assert_failure("record 4 is missing");
    fs::remove_file(home.path(TRAIL)).unwrap();
    owner(&home, &["audit", "verify"]).assert_failure("records 1 to 5 are missing");
    home.write(TRAIL, intact);
    fs::remove_file(home.state_dir().join("audit.head")).unwrap();
    owner(&home, &["audit", "verify"]).assert_failure("audit.head is missing");
}

#[test]
fn verify_follows_rotation_and_misses_a_removed_file() {
    let home = home();
    home.settings("audit_rotate_bytes = 4096\n");
    make_records(&home, 150);
    owner(&home, &["audit", "verify"]).assert_success();
    assert_lacks(&owner(&home, &["audit"]).stdout, "/f0 ");
    fs::remove_file(home.state_dir().join("audit.8.jsonl")).unwrap();
    owner(&home, &["audit", "verify"]).assert_failure("are missing before this line");
}
