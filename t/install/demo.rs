//! The script behind `make demo`.

use crate::support::{Home, Run, assert_contains, built_program, repository};

#[test]
fn the_demo_searches_edits_runs_and_is_refused_and_leaves_nothing() {
    need_programs!("bwrap", "git");
    let home = Home::create();
    let (before, licence) = (home.snapshot(""), home.read(repository().join("LICENSE-MIT")));
    let mut demo = home.command(repository().join("helpers/demo").to_str().unwrap(), &[]);
    let finished = demo.arg(built_program("")).env("TMPDIR", home.outside()).run();
    for part in ["LICENSE-MIT:3:", "1 file changed", "Read-only file system", "Permission denied", "deny"] {
        assert_contains(&finished.assert_success().stdout, part);
    }
    assert_eq!(home.read(repository().join("LICENSE-MIT")), licence);
    assert_eq!(home.snapshot(""), before);
    assert!(home.snapshot(home.outside()).0.is_empty());
}
