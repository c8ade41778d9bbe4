//! Times the start of a staged command on a small and a large tree, and applying and undoing at two sizes.
//!
//! The rows `write` and `edit` of the file tools run with undo on, and check that.

use std::fs;
use std::time::Duration;

use crate::measure::{Contestant, race};
use crate::servers;
use crate::support::{Home, json};
use crate::table::{Row, Table};
use crate::wire::Wire;

pub fn run(table: &mut Table) {
    if table.wants("stage/start") {
        let homes = [100, 100_000].map(tree_of);
        let [small, large] = race(20, 3, homes.each_ref().map(staging));
        let row = Row::new("stage/start", "staged `exec` of `true` on 100,000 files", large);
        // The two are the same, apart from noise.
        table.add(row.beside("on 100 files", small).at_most(1.1));
    }
    if table.wants("stage/growth") {
        let homes = [1000, 10_000].map(tree_of);
        let [once, tenfold] = race(3, 1, homes.each_ref().map(removing));
        let row = Row::new("stage/growth", "staged `rm -rf` of 10,000 files, applied and undone", tenfold);
        table.add(row.beside("a tenth of it", once).at_most(12.0));
    }
}

fn tree_of(files: usize) -> Home {
    let home = Home::create();
    for number in 0..files {
        let directory = home.path(format!("project/{}/{}", number / 10_000, number / 100));
        if number % 100 == 0 {
            fs::create_dir_all(&directory).unwrap();
        }
        fs::write(directory.join(number.to_string()), "").unwrap();
    }
    home.sh("sync -f .");
    home
}

fn serve(home: &Home) -> Wire {
    Wire::open(servers::ours(home, &home.path("project")).args(["--auto-allow", "change-op"]))
}

/// Stages `script`, then does each of the `operations`, and returns the time of each call.
fn stage(server: &mut Wire, script: &[&str], operations: &[&str]) -> Vec<Duration> {
    let (time, reply) = server.call("exec", json!({"argv": script, "stage": true}));
    let result = reply.object();
    assert!(result["exit"] == 0 && result["files"].is_array(), "{result}");
    let operate = |operation: &&str| {
        let (time, reply) = server.call("change-op", json!({"id": result["change"], "operation": operation}));
        reply.assert_ok();
        time
    };
    [time].into_iter().chain(operations.iter().map(operate)).collect()
}

fn staging(home: &Home) -> Contestant<'_> {
    let mut server = serve(home);
    Box::new(move || stage(&mut server, &["true"], &["discard"])[0])
}

fn removing(home: &Home) -> Contestant<'_> {
    let mut server = serve(home);
    Box::new(move || stage(&mut server, &["rm", "-rf", "0"], &["apply", "undo"]).into_iter().sum())
}
