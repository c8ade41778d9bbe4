//! Times the start of a staged command on a small and a large tree.
//!
//! The rows `write` and `edit` of the file tools run with undo on, and check that.

use std::fs;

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

fn staging(home: &Home) -> Contestant<'_> {
    let mut server = Wire::open(servers::ours(home, &home.path("project")).args(["--auto-allow", "change-op"]));
    Box::new(move || {
        let (time, reply) = server.call("exec", json!({"argv": ["true"], "stage": true}));
        let result = reply.object();
        assert!(result["exit"] == 0 && result["files"].is_array(), "{result}");
        server.call("change-op", json!({"id": result["change"], "operation": "discard"})).1.assert_ok();
        time
    })
}
