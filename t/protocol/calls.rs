//! Calls that overlap: concurrency, cancellation and progress.

use super::{Gate, assert_serving};
use crate::support::{Home, Revision, Session, Value, json};

#[test]
fn slow_calls_delay_no_other() {
    let home = Home::create();
    let mut fs = home.fs();
    let gates: Vec<Gate> = (0..8).map(|number| Gate::new(&home, &format!("gate-{number}"))).collect();
    let ids: Vec<u64> = gates.iter().map(|gate| gate.enter(&mut fs)).collect();

    fs.request("ping", json!({})).result();
    assert!(!fs.tools().is_empty());
    fs.call("file-write", json!({"path": "a.txt", "text": "meanwhile"})).assert_ok();
    assert_eq!(fs.call("file-read", json!({"path": "a.txt"})).object()["text"], "meanwhile");

    for (gate, id) in gates.iter().zip(ids).rev() {
        gate.open();
        assert_eq!(fs.reply(id).object()["exit"], 0);
    }
}

#[test]
fn a_slow_call_delays_nothing_that_arrived_in_the_same_write() {
    let home = Home::create();
    let (mut fs, gate) = (home.fs(), Gate::new(&home, "gate"));
    let (slow, quick) = (fs.envelope("slow", "tools/call", gate.params()), fs.envelope("quick", "ping", json!({})));
    fs.send_bytes(format!("{slow}\n{quick}\n"));
    fs.reply("quick").result();
    gate.open();
    fs.reply("slow").assert_ok();
}

#[test]
fn each_of_a_flood_of_calls_gets_its_own_whole_reply() {
    let home = Home::create();
    // Longer than a pipe writes atomically, so that two writers would mix.
    let text_of = |number: usize| format!("file {number}\n").repeat(1000);
    (0..10).for_each(|number| home.write(format!("project/{number}"), text_of(number)));
    let mut fs = home.fs();
    let ids: Vec<u64> =
        (0..500).map(|call| fs.begin_call("file-read", json!({"path": (call % 10).to_string()}))).collect();
    for (call, id) in ids.into_iter().enumerate() {
        assert_eq!(fs.reply(id).object()["text"], text_of(call % 10));
    }
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
}

#[test]
fn an_id_is_refused_while_it_is_in_use_and_free_afterwards() {
    let home = Home::create();
    let (mut fs, gate) = (home.fs(), Gate::new(&home, "gate"));
    let id = gate.enter(&mut fs);
    let again = fs.envelope(id, "tools/call", json!({"name": "workdirs"}));
    fs.send(&again);
    fs.reply(id).assert_rpc_error(-32600);
    gate.open();
    assert_eq!(fs.reply(id).object()["exit"], 0);
    fs.send(&again);
    fs.reply(id).assert_ok();
}

#[test]
fn a_cancelled_call_stops_and_gets_no_reply_in_every_revision() {
    for revision in Revision::ALL {
        let home = Home::create();
        let (mut fs, gate) = (Session::open(&mut home.fs_command(&[]), revision), Gate::new(&home, "gate"));
        let id = gate.enter(&mut fs);
        fs.cancel(id);
        gate.wait_until_gone();
        assert_serving(&mut fs);
        assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
        assert!(!gate.has_finished());
    }
}

#[test]
fn a_cancellation_right_behind_its_call_is_not_lost() {
    let home = Home::create();
    let (mut fs, gate) = (home.fs(), Gate::new(&home, "gate"));
    for id in 100..130 {
        let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
        fs.send_bytes(format!("{}\n{cancel}\n", fs.envelope(id, "tools/call", gate.params())));
    }
    // A call that was still running would keep the server from ending.
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
    gate.wait_until_gone();
}

#[test]
fn a_cancellation_tells_a_number_from_the_same_digits_as_text() {
    let home = Home::create();
    let (mut fs, numeric, textual) = (home.fs(), Gate::new(&home, "numeric"), Gate::new(&home, "textual"));
    let id = numeric.enter(&mut fs);
    fs.send(&fs.envelope(id.to_string(), "tools/call", textual.params()));
    textual.wait_until_started();
    fs.cancel(id.to_string());
    textual.wait_until_gone();
    numeric.open();
    assert_eq!(fs.reply(id).object()["exit"], 0);
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
}

#[test]
fn a_long_call_reports_rising_progress_to_a_caller_who_asked_for_it() {
    need_level_1!();
    let home = Home::create();
    let (mut fs, watched, unwatched) = (home.fs(), Gate::new(&home, "watched"), Gate::new(&home, "unwatched"));
    let silent = unwatched.enter(&mut fs);
    let mut params = watched.params();
    params["_meta"] = json!({"progressToken": "mine"});
    let id = fs.begin("tools/call", params);
    let [first, second] = [(); 2].map(|()| fs.message("notifications/progress")["params"].clone());
    assert!(first["progress"].as_f64().unwrap() < second["progress"].as_f64().unwrap(), "{first} {second}");

    for (gate, id) in [(&unwatched, silent), (&watched, id)] {
        gate.open();
        fs.reply(id).assert_ok();
    }
    let replied = fs.transcript.len();
    for params in fs.remaining_messages().iter().map(|message| &message["params"]).chain([&first, &second]) {
        assert_eq!(params["progressToken"], "mine");
    }
    assert_eq!(fs.transcript.len(), replied, "progress came after the reply");
}
