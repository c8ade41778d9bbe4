//! Shows that listing the newest messages does not get slower as a mailbox grows.

#[path = "../imap/dovecot.rs"]
pub mod dovecot;

use dovecot::{Dovecot, User};

use crate::measure::race;
use crate::support::{built_program, installed, json};
use crate::table::{Row, Table};
use crate::wire::Wire;

pub fn run(table: &mut Table) {
    if !built_program("mcp-imap").is_file() || !table.wants("imap") {
        return;
    }
    assert!(installed("dovecot"), "this row needs Dovecot; helpers/install-deps installs it");
    let mut user = User::on(Dovecot::shared());
    let mut newest = |count: u32| {
        let mailbox = format!("of-{count}");
        user.imap(format!("CREATE {mailbox}"));
        (1..=count).step_by(1000).for_each(|first| user.append_notes(&mailbox, first..first + 1000));
        let mut server = Wire::open(&mut user.command(&["--stdio", "--quiet", "--auto-allow", "*"]));
        move || {
            let (time, reply) = server.call("messages", json!({"mailbox": mailbox, "limit": 20}));
            let rows = &reply.object()["messages"];
            assert_eq!(
                [&rows[0]["subject"], &rows[19]["subject"]],
                [count, count - 19].map(|n| format!("note {n}")).each_ref()
            );
            time
        }
    };
    let [large, small] = race(20, 5, [Box::new(newest(100_000)), Box::new(newest(1000))]);
    table.add(Row::new("imap", "The newest 20 of 100,000 messages", large).beside("of 1,000", small).at_most(2.0));
}
