//! Times the rule check, as servers make it: with a look at the file, and through every rule.

use std::time::{Duration, Instant};

use anyevent_mcp::policy::{Decider, Dimension, Policy, Request, vocabulary};

use crate::measure::{Contestant, race};
use crate::support::Home;
use crate::table::{Row, Table};

const MILLISECOND: Duration = Duration::from_millis(1);

pub fn run(table: &mut Table) {
    let exact = |number| format!(r#"match.subject=["make","target{number}"]"#);
    let pattern = |number| format!(r#"match.subject=^\["tool{number}"(?:,|\]\z)"#);
    let path = |number| format!("path=/srv/project/secret{number}");
    let kinds: [(_, _, &dyn Fn(usize) -> String); 3] =
        [("rules/exact", "allow", &exact), ("rules/patterns", "allow", &pattern), ("rules/paths", "deny", &path)];
    for (name, decision, test) in kinds {
        if table.wants(name) {
            let home = Home::create();
            let rule =
                |number| format!("[rule]\ndecision={decision}\naction=exec\nsandbox-grants=\n{}\n", test(number));
            let [ten, thousand, ten_thousand] =
                race(10, 20, [10, 1000, 10_000].map(|count| check(&home, count, &rule)));
            let row = Row::new(name, "a check that passes 1,000 rules", thousand).beside("limit", MILLISECOND);
            table.add(row.also("10 rules", ten).also("10,000 rules", ten_thousand).at_most(0.5));
        }
    }
}

/// A check of a request that only the rule after `count` others decides.
fn check(home: &Home, count: usize, rule: &dyn Fn(usize) -> String) -> Contestant<'static> {
    let others: String = (0..count).map(rule).collect();
    let (file, last) = (format!("{count}.ini"), Decider::Rule(others.lines().count() + 1));
    home.write(&file, others + "[rule]\ndecision=allow\naction=exec\nsandbox-grants=workdir-read\n");
    let policy = Policy::new(home.path(file), &vocabulary::FS, Vec::new());
    let subject = Dimension::this_or_any("subject", "Subject", r#"["cargo","test"]"#, "this", "any");
    let request = Request { grants: ["workdir-read"].into(), dimensions: vec![subject], ..Request::new("exec") };
    Box::new(move || {
        let started = Instant::now();
        let verdict = policy.check(&request).unwrap();
        let took = started.elapsed();
        assert_eq!(verdict.by, last);
        took
    })
}
