//! Times a small read over SSH on loopback, beside a bare round trip on such a connection and a local read.

use std::time::Duration;

use crate::measure::race;
use crate::support::sshd::HOST;
use crate::support::{Home, installed, json};
use crate::table::{Row, Table};
use crate::wire::Wire;

pub fn run(table: &mut Table) {
    if !table.wants("remote") {
        return;
    }
    assert!(installed("sshd"), "install openssh-server");
    let home = Home::create();
    let text = "a line of a small file\n".repeat(50);
    home.write("project/a.txt", &text);
    let mut local = Wire::open(&mut home.fs_command(&["--quiet"]));
    let mut remote = Wire::open(home.fs_command(&["--quiet"]).args(home.sshd().options()));
    let mut echo = Wire::start(home.command("ssh", &["-F"]).arg(home.sshd().client_settings()).args([HOST, "cat"]));
    let read = |server: &mut Wire| -> Duration {
        let (time, reply) = server.call("file-read", json!({"path": "a.txt"}));
        assert_eq!(reply.object()["text"], text);
        time
    };
    let round_trip = Box::new(|| echo.request("ping", json!({})).0);
    let [ours, floor, local] =
        race(20, 50, [Box::new(|| read(&mut remote)), round_trip, Box::new(|| read(&mut local))]);
    let row = Row::new("remote/read", "A small read over SSH on loopback", ours);
    table.add(row.beside("one round trip through `ssh HOST cat`", floor).also("a local read", local));
}
