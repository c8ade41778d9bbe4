//! Times the console on a long audit trail.

#[path = "../console/rig.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod rig;

use std::time::Instant;

use crate::measure::{Contestant, race, system_program, time_process};
use crate::support::{Home, json};
use crate::table::{Row, Table};
use rig::{Console, write_trail};

pub fn run(table: &mut Table) {
    let (opens, searches) = (table.wants("console/open"), table.wants("console/search"));
    if !opens && !searches {
        return;
    }
    let (long, short) = (Home::create(), Home::create());
    write_trail(&long, 1_000_000);
    write_trail(&short, 1000);
    if opens {
        let [million, thousand] = race(10, 2, [open(&long, 1_000_000), open(&short, 1000)]);
        let row = Row::new("console/open", "start, sign in, the latest 100 of 1,000,000 audit records", million);
        table.add(row.beside("of 1,000", thousand).at_most(1.5));
    }
    if searches {
        let [ours, grep] = race(3, 1, [search(&long), grep(&long)]);
        table.add(Row::new("console/search", "find a word in all of them", ours).beside("grep -i", grep));
    }
}

fn open(home: &Home, records: usize) -> Contestant<'_> {
    Box::new(move || {
        let started = Instant::now();
        let mut console = Console::start(home);
        let page = console.sign_in().call("audit", json!({}));
        let took = started.elapsed();
        assert_eq!((&page["records"][0]["seq"], &page["records"][99]["seq"]), (&json!(records), &json!(records - 99)));
        took
    })
}

fn search(home: &Home) -> Contestant<'_> {
    let mut console = Console::start(home);
    Box::new(move || {
        let (owner, started) = (console.sign_in(), Instant::now());
        let found = owner.search(json!({"text": "FILE7.rs"}));
        let took = started.elapsed();
        assert_eq!((found.len(), &found[0]["seq"]), (1, &json!(7)));
        took
    })
}

fn grep(home: &Home) -> Contestant<'_> {
    Box::new(move || {
        let (took, found) = time_process(system_program(home, "grep", &["-riF", "FILE7.rs"]).arg(home.state_dir()));
        assert_eq!(found.lines().count(), 1);
        took
    })
}
