//! Times and weighs the owner's commands that read what grows: the audit trail and the changes.

use anyevent_mcp::policy::audit::{ROTATE_BYTES, Record, Trail};

use crate::measure::{CONSTANT, Contestant, LINEAR, peak_memory_of, race, time_process};
use crate::support::{Home, assert_contains};
use crate::table::{Row, Table};
use crate::tools::make_changes;

/// In a tenth of the input.
const RECORDS: usize = 10_000;
const CHANGES: usize = 300;

/// A row's name, the arguments, how its time may grow, and part of the output on so many tenths of the input.
type Case = (&'static str, &'static [&'static str], f64, fn(usize) -> String);

const CASES: [Case; 5] = [
    ("owner/audit/all", &["audit"], LINEAR, |tenths| format!("file{}.rs", RECORDS * tenths)),
    ("owner/audit/latest", &["audit", "--limit", "20"], CONSTANT, |tenths| format!("file{}.rs", RECORDS * tenths - 19)),
    ("owner/audit/denied", &["audit", "--denied"], LINEAR, |tenths| format!("file{}.rs", RECORDS * tenths - 1000)),
    ("owner/audit/verify", &["audit", "verify"], LINEAR, |tenths| format!("Intact: {} records", RECORDS * tenths)),
    ("owner/changes", &["changes"], CONSTANT, |_| "counter".into()),
];

pub fn run(table: &mut Table) {
    let mut homes = None;
    for (name, args, growth, expected) in CASES {
        if !table.wants(name) {
            continue;
        }
        let homes: &[_; 2] = homes.get_or_insert_with(|| [10, 1].map(|tenths| (lay_out(tenths), tenths)));
        let contestants = homes.each_ref().map(|(home, tenths)| -> Contestant {
            Box::new(|| {
                let (time, output) = time_process(&mut home.command("anyevent-mcp", args));
                assert_contains(&output, &expected(*tenths));
                time
            })
        });
        let [whole, tenth] = race(3, 1, contestants);
        let [much, little] = homes.each_ref().map(|(home, _)| peak_memory_of(&home.command("anyevent-mcp", args)));
        let row = Row::new(name, &format!("`{}`; 100,000 records, 3,000 changes", args.join(" ")), whole);
        table.add(row.beside("a tenth", tenth).at_most(growth).also_growing("peak", much, little));
    }
}

fn lay_out(tenths: usize) -> Home {
    let home = Home::create();
    make_changes(&home, CHANGES * tenths);
    let trail = Trail::new(&home.state_dir(), ROTATE_BYTES);
    for number in 1..=RECORDS * tenths {
        let (decision, outcome) = if number % 1000 == 0 { ("deny", "denied") } else { ("allow", "ok") };
        let record = Record {
            program: "mcp-fs",
            instance: "code",
            user: None,
            address: None,
            request_id: None,
            tool: "file-read",
            action: "read",
            grants: &["workdir-read"].into(),
            decision,
            decided_by: "the user",
            outcome,
            host: None,
            workdir: Some("/srv/shop"),
            paths: &[format!("/srv/shop/src/file{number}.rs")],
            command: &[],
            notes: &[],
        };
        trail.append(&record).unwrap();
    }
    home
}
