//! Times and weighs mcp-agent, with a scripted endpoint that answers at once.
//!
//! Each request repeats the whole conversation, so a step may cost more the later it comes.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../agent/rig.rs"]
mod rig;

use std::process::Command;

use self::rig::{FS, calls, endpoint, says, start};
use crate::measure::{Contestant, LINEAR, peak_memory_of, race, time_process};
use crate::support::{Home, assert_contains, built_program, json};
use crate::table::{Row, Table};

const STEPS: [u32; 2] = [300, 30];

pub fn run(table: &mut Table) {
    if !built_program("mcp-agent").is_file() || !table.wants("agent") {
        return;
    }
    let home = Home::create();
    (0..STEPS[0]).for_each(|step| home.write(format!("project/{step}"), format!("line of file {step}\n").repeat(60)));
    let contestants = [STEPS[0], STEPS[1], 0].map(|steps| -> Contestant {
        let home = &home;
        Box::new(move || {
            let (command, site) = &mut script(home, steps);
            let (time, answer) = time_process(command);
            assert_eq!(answer, "done\n");
            if let Some(last) = steps.checked_sub(1) {
                assert_contains(&rig::told(site, "tool")[last as usize], &format!("line of file {last}"));
            }
            time
        })
    });
    let [long, short, idle] = race(3, 1, contestants);
    let [much, little] = STEPS.map(|steps| peak_memory_of(&script(&home, steps).0));
    let row = Row::new("agent", "a step that reads 1 KB, in a run of 300", long.saturating_sub(idle) / STEPS[0]);
    let row = row.beside("in a run of 30", short.saturating_sub(idle) / STEPS[1]).at_most(LINEAR);
    table.add(row.also("a run without calls", idle).also_growing("peak", much, little));
}

/// A run in which the model reads so many files.
fn script(home: &Home, steps: u32) -> (Command, rig::Site) {
    let reads = (0..steps).map(|step| calls("file-read", json!({"path": step.to_string()})));
    let site = endpoint(reads.chain([says("done")]));
    (start(home, &site, &["--max-steps", "1000"], FS), site)
}
