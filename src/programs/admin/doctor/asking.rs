//! Checks the ways in which a server can ask its owner. It opens no prompt.

use super::report::Report;
use crate::ask::Mode;
use crate::ask::mode::{FORM_HELPER_VARIABLE, PERMISSION_HELPER_VARIABLE};
use crate::ask::queue::Queue;
use crate::config::Dirs;
use crate::programs::admin::host;
use crate::text::count;

const HELPERS: [(&str, &str); 2] = [
    (PERMISSION_HELPER_VARIABLE, "anyevent-mcp-askpermission"),
    (FORM_HELPER_VARIABLE, "anyevent-mcp-form-elicitation"),
];

pub fn check(report: &Report, dirs: &Dirs) {
    let topic = report.about("asking");
    topic.expect(Mode::choose(None));
    for (variable, ours) in HELPERS {
        match host::variable(variable) {
            Some(helper) if host::program(&helper).is_none() => {
                topic.fault(format!("{variable} names {helper}, which is no executable; give a full path, or unset it"))
            }
            Some(helper) => topic.ok(format!("{helper} stands in for {ours}")),
            None => drop(topic.expect(host::our_program(ours))),
        }
    }
    match host::check_windows() {
        Ok(()) => topic.ok("prompts can open a window"),
        Err(why) => topic.note(format!(
            "prompts cannot open a window, as {why}; answer with `anyevent-mcp pending`, or use --ask auto with a \
             client that has forms"
        )),
    }
    if let Some(waiting @ 1..) = topic.expect(Queue::new(dirs).open_entries()).map(|entries| entries.len()) {
        topic.note(format!("{} pending; see `anyevent-mcp pending`", count(waiting, "request")));
    }
}
