//! Four clients run errands at random and cancel calls, first in peace and then while processes are killed.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::caller::{Caller, Setback};
use super::errands::{ERRANDS, Office, logs};
use super::fuzz::{Random, number_in, seed};
use super::rig::Rig;
use super::usage::Usage;
use crate::support::*;

/// How often each errand ended in each way.
type Tally = BTreeMap<(&'static str, String), usize>;

#[test]
fn calls_cancellations_and_kills_leave_no_wrong_answer_lost_write_orphan_or_growth() {
    need_rig!();
    let length = Duration::from_secs(number_in("ANYEVENT_MCP_SOAK_SECONDS").unwrap_or(8));
    let (mut rig, session) = Rig::start(&[]);
    let mut random = Random(seed());
    let mut callers = [
        Caller::on_stdio(session, random.number()),
        Caller::over_http("old", rig.port, Revision::V2025_03, random.number()),
        Caller::over_http("usual", rig.port, Revision::V2025_11, random.number()),
        Caller::over_http("new", rig.port, Revision::V2026_07, random.number()),
    ];
    let (site, broker) = (rig.site.url("/"), &rig.broker);
    let office = Office { ledger: &rig.ledger, site: &site };
    office.settle(&mut callers[0]);

    assert_no_failures(&run_errands(office, &mut callers, length / 8));
    let warm = Usage::below(broker);
    show("when warm", &warm);
    assert_no_failures(&run_errands(office, &mut callers, length * 3 / 8));
    assert_no_growth(broker, &warm);

    let seen = thread::scope(|scope| {
        let killer = scope.spawn(|| kill_at_random(broker, &mut random, length / 2));
        run_errands(office, &mut callers, length / 2);
        killer.join().unwrap()
    });
    callers.iter_mut().for_each(|caller| office.settle(caller));
    assert_no_growth(broker, &warm);
    let family = broker.descendants();
    seen.iter().filter(|it| family.iter().all(|member| member.id != it.id)).for_each(Process::wait_until_gone);

    rig.check_ledger(logs(&mut callers[0]));
    callers.into_iter().for_each(Caller::finish);
    family.iter().for_each(Process::wait_until_gone);
    let home = &rig.user.home;
    wait_until("the end of every sandbox", || Process::mentioning(&home.absolute("project")).is_empty());
    home.run("anyevent-mcp", &["audit", "verify"]).assert_success();
    assert_eq!(home.sh("find . -name '*.tmp'"), "");
}

fn run_errands(office: Office, callers: &mut [Caller], length: Duration) -> Tally {
    let (end, tally) = (Instant::now() + length, Mutex::new(Tally::new()));
    let run = |caller: &mut Caller| {
        caller.is_fickle = true;
        while Instant::now() < end {
            let (name, work) = *caller.random.pick(&ERRANDS);
            let outcome = match office.run(caller, work) {
                Ok(()) => "done".into(),
                Err(Setback::Cancelled) => "cancelled".into(),
                Err(Setback::Failed(cause)) => cause.chars().filter(|c| !c.is_ascii_digit()).take(200).collect(),
            };
            *tally.lock().unwrap().entry((name, outcome)).or_default() += 1;
        }
        caller.is_fickle = false;
    };
    thread::scope(|scope| callers.iter_mut().for_each(|caller| drop(scope.spawn(|| run(caller)))));
    let tally = tally.into_inner().unwrap();
    println!("errands in {length:?}: {}", tally.values().sum::<usize>());
    tally.iter().for_each(|((name, outcome), count)| println!("{count:7} {name}: {outcome:?}"));
    tally
}

#[track_caller]
fn assert_no_failures(tally: &Tally) {
    let failures: Vec<_> = tally.keys().filter(|(_, outcome)| outcome != "done" && outcome != "cancelled").collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

/// Kills keepers, servers, sandboxes, workers, commands and helpers. Returns each process that it saw.
fn kill_at_random(broker: &Process, random: &mut Random, length: Duration) -> Vec<Process> {
    let (end, mut seen, mut kills) = (Instant::now() + length, Vec::<Process>::new(), 0);
    while Instant::now() < end {
        let family = broker.descendants();
        if !family.is_empty() {
            random.pick(&family).signal(*random.pick(&[Signal::SIGKILL, Signal::SIGKILL, Signal::SIGTERM]));
            kills += 1;
        }
        seen.retain(|old| old.is_alive() && family.iter().all(|member| member.id != old.id));
        seen.extend(family);
        thread::sleep(Duration::from_millis(random.below(600) as u64));
    }
    println!("kills: {kills}");
    seen
}

#[track_caller]
fn assert_no_growth(broker: &Process, warm: &BTreeMap<String, Usage>) {
    let start = Instant::now();
    let now = wait_for("usage to return", || {
        let now = Usage::below(broker);
        let is_near = now.iter().all(|(name, usage)| usage.is_near(&warm.get(name).copied().unwrap_or_default()));
        assert!(is_near || start.elapsed() < DEADLINE * 5 / 6, "from {warm:#?} to {now:#?}");
        is_near.then_some(now)
    });
    show("now", &now);
}

fn show(when: &str, usage: &BTreeMap<String, Usage>) {
    usage.iter().for_each(|(name, usage)| println!("{name} {when}: {usage:?}"));
}
