//! Starting, restarting and ending children, and children that misbehave.

use nix::sys::signal::Signal;

use super::rig::*;
use crate::support::*;

/// A shell around a launcher around the server, with a helper that leaves its session and ignores SIGTERM.
fn nested(home: &Home, mock: &Mock) -> String {
    let helper = home.script("helper", "#!/bin/sh\ntrap '' TERM\ntouch ready\nwhile :; do sleep 600; done\n");
    let server = mock.target.strip_prefix("stdio:exec ").unwrap();
    let launcher = home.script("launcher", &format!("#!/bin/sh\n(setsid {helper} &)\n{server}\nsleep 600\n"));
    format!("stdio:{launcher}; true")
}

#[test]
fn nothing_outlives_the_broker_however_that_ends() {
    let endings: [fn(&mut Session); 3] =
        [Session::close_stdin, |session| session.signal(Signal::SIGTERM), Session::kill];
    std::thread::scope(|scope| {
        for end in endings {
            scope.spawn(move || {
                let home = Home::create();
                let mut session = broker(&home, &["a", &nested(&home, &Mock::new(&home, "a"))]);
                session.call("a.do", json!({})).assert_ok();
                wait_until("the helper", || home.exists("ready"));
                let family = session.process().descendants();
                assert!(family.len() >= 5, "{family:?}");
                end(&mut session);
                family.iter().for_each(Process::wait_until_gone);
            });
        }
    });
}

#[test]
fn a_broker_that_is_killed_while_it_starts_children_leaves_none() {
    let home = Home::create();
    let target = format!("stdio:{}", home.script("stubborn", "#!/bin/sh\nwhile :; do sleep 1; done\n"));
    let args = ["a", "b", "c", "d"].map(|prefix| [prefix, &target, "--eager"]).concat();
    for processes in 0..6 {
        let mut session = Session::start(&mut command(&home, &args), Revision::V2025_11);
        wait_until("some starts", || session.process().descendants().len() >= processes);
        session.kill();
    }
    wait_until("the end of all children", || Process::mentioning(&home.absolute("stubborn")).is_empty());
}

#[test]
fn a_child_first_sees_the_end_of_its_input_and_its_leftovers_end_with_it() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let target = format!("stdio:sleep 600 & {}; echo $? >status", mock.target.strip_prefix("stdio:exec ").unwrap());
    let mut session = broker(&home, &["a", &target]);
    session.call("a.do", json!({})).assert_ok();
    let family = session.process().descendants();
    session.call("a.do", steps(json!([["exit", 0]]))).assert_tool_error("ended");
    assert!(family.iter().all(|process| !process.is_alive()), "{family:?}");

    std::fs::remove_file(home.path("status")).unwrap();
    session.call("a.do", json!({})).assert_ok();
    assert!(session.close_stdin_and_wait().success());
    assert_eq!(home.read("status"), "0\n");
}

#[test]
fn ten_first_calls_share_one_start_and_the_next_run_lists_without_any() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let mut session = broker(&home, &["a", &mock.target]);
    assert_eq!(mock.starts(), 0);
    let calls: Vec<_> = (0..10).map(|_| session.begin_call("a.do", json!({}))).collect();
    calls.into_iter().for_each(|id| _ = session.reply(id).assert_ok());
    for method in ["prompts/list", "resources/list", "resources/templates/list"] {
        session.request(method, json!({})).result();
    }
    session.close_stdin_and_wait();
    assert_eq!(mock.starts(), 1);

    mock.set("tools", json!([tool("do"), tool("new")]));
    let mut session = broker(&home, &["a", &mock.target]);
    assert_eq!(childrens_tools(&mut session), ["a.do", "a.other"]);
    for method in ["prompts/list", "resources/list", "resources/templates/list"] {
        session.request(method, json!({})).result();
    }
    assert_eq!(mock.starts(), 1);
    session.call("a.other", json!({})).assert_tool_error("Unknown tool");
    session.message("notifications/tools/list_changed");
    assert_eq!(childrens_tools(&mut session), ["a.do", "a.new"]);
}

#[test]
fn a_cancelled_first_call_neither_stops_the_start_nor_runs_late() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    home.sh("mkfifo ../gate");
    let mut session = broker(&home, &["a", &mock.target.replace("stdio:", "stdio:touch began; read _ <gate; ")]);
    let (first, second) = (session.begin_call("a.do", json!({})), session.begin_call("a.other", json!({})));
    wait_until("the start", || home.exists("began"));
    session.cancel(first);
    session.request("ping", json!({})).result();
    home.write("gate", "\n");
    session.reply(second).assert_ok();
    session.close_stdin_and_wait();
    assert_eq!((mock.starts(), mock.heard("tools/call").len()), (1, 1));
}

#[test]
fn a_child_that_never_answers_or_is_down_costs_the_others_nothing() {
    let home = Home::create();
    let [good, mute, down] = ["good", "mute", "down"].map(|name| Mock::new(&home, name));
    mute.set("on", json!({"start": [["freeze"]]}));
    down.set("on", json!({"start": [["complain", "no network\n"], ["exit", 1]]}));
    let args = ["--list-wait", "0.2", "good", &good.target, "mute", &mute.target, "down", &down.target];
    let mut session = broker(&home, &args);
    session.call("good.do", json!({})).assert_ok();
    assert_eq!(childrens_tools(&mut session), ["good.do", "good.other"]);
    let found = wait_for("the cause", || {
        Some(session.call("discover-brokers", json!({})).object())
            .filter(|found| found["down"].to_string().contains("no network"))
    });
    assert_contains(found["mute"]["error"].as_str().unwrap(), "still starting");

    down.set("on", json!({}));
    wait_until("the child to be up", || childrens_tools(&mut session).contains(&"down.do".into()));

    down.set("on", json!({"start": [["exit", 1]]}));
    session.call("down.do", steps(json!([["exit", 1]]))).assert_tool_error("ended");
    assert!(childrens_tools(&mut session).contains(&"down.do".into()), "the last good list stays");
    assert_lacks(&session.call("list-tools", json!({})).text(), "down.do");
}

#[test]
fn a_failure_names_the_child_its_status_and_its_last_words() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let args = [
        "a",
        &mock.target,
        "keyless",
        "stdio:echo 'API_KEY is not set' >&2; exit 3",
        "gone",
        "---",
        "no-such-program",
        "---",
    ];
    let mut session = broker(&home, &args);
    session
        .call("keyless.x", json!({}))
        .assert_tool_error("keyless: the server ended (exit status: 3), saying: API_KEY is not set");
    session.call("gone.x", json!({})).assert_tool_error("cannot start no-such-program");

    let held = session.begin_call("a.do", steps(json!([["complain", "\u{1b}[2Jout of memory\n"], ["hold"]])));
    session.wait_for_stderr("a: \\u{1B}[2Jout of memory");
    mock.process().signal(Signal::SIGKILL);
    session.reply(held).assert_tool_error("SIGKILL").assert_tool_error("out of memory").assert_tool_error("unknown");
    session.call("a.other", json!({})).assert_ok();
    assert_eq!((mock.starts(), mock.heard("tools/call").len()), (2, 2), "the lost call is not sent again");
}

#[test]
fn a_child_that_keeps_failing_is_started_ever_less_often() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    mock.set("on", json!({"start": [["complain", "broken\n"], ["exit", 1]]}));
    let mut session = broker(&home, &["a", &mock.target]);
    let refusal = wait_for("a pause", || {
        Some(session.call("a.do", json!({})).error_text()).filter(|text| text.contains("times in a row; try again in"))
    });
    assert_contains(&refusal, "broken");
    mock.set("on", json!({}));
    wait_until("the next attempt", || !session.call("a.do", json!({})).is_error());
}

#[test]
fn an_old_server_may_ignore_the_version_probe_or_die_of_it() {
    let home = Home::create();
    let (deaf, fragile) = (Mock::new(&home, "deaf"), Mock::new(&home, "fragile"));
    deaf.set("on", json!({"server/discover": [["hold"]]}));
    fragile.set("on", json!({"server/discover": [["exit", 1]]}));
    let slow = Mock::new(&home, "slow");
    slow.set("on", json!({"server/discover": [["linger", 1]]}));
    let mut session =
        broker(&home, &["deaf", &deaf.target, "slow", &slow.target, "fragile", &fragile.target, "--required"]);
    let dies_at_the_next_line = session.begin_call("slow.do", json!({}));
    session.call("deaf.do", json!({})).assert_ok();
    session.call("fragile.do", json!({})).assert_ok();
    session.reply(dies_at_the_next_line).assert_ok();
    assert_eq!((deaf.starts(), fragile.starts(), slow.starts()), (1, 2, 2));
    let capabilities = &deaf.heard("initialize")[0]["params"]["capabilities"];
    assert_eq!(capabilities["extensions"], json!({"anyevent-mcp/multibroker": {"version": 1}}));
}

#[test]
fn junk_is_logged_and_skipped_and_an_oversized_answer_fails_only_its_call() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    mock.set("on", json!({"start": [["print", "Welcome to the server!\n"]]}));
    let mut session = broker(&home, &["a", &mock.target]);
    let stray = "{\"jsonrpc\":\"2.0\",\"id\":999,\"result\":{}}\n[1]\n{\"jsonrpc\":\n";
    session.call("a.do", steps(json!([["print", stray, 100], ["complain", "x", 1_000_000]]))).assert_ok();
    session.wait_for_stderr("a: skipped a line that is no message");
    session.call("a.do", steps(json!([["result", "[]"]]))).assert_tool_error("no JSON object");
    session.call("a.do", steps(json!([["large", 17 << 20]]))).assert_tool_error("16 MiB");
    assert_eq!(session.call("a.do", steps(json!([["large", 4 << 20]]))).text().len(), 4 << 20);
    assert_eq!(mock.starts(), 1);
}

#[test]
fn a_flood_ends_at_the_timeout_in_bounded_memory_while_others_are_served() {
    let home = Home::create();
    let (good, bad) = (Mock::new(&home, "good"), Mock::new(&home, "bad"));
    let mut session = broker(&home, &["good", &good.target, "bad", &bad.target, "--timeout", "2"]);
    let line = format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "debug", "data": "x".repeat(9999)}})
    );
    wait_until("the start", || !session.call("bad.do", json!({})).is_error());
    let flooded = session.begin_call("bad.do", steps(json!([["flood", line]])));
    session.call("good.do", json!({})).assert_ok();
    session.reply(flooded).assert_tool_error("got no answer in time");
    assert!(session.process().figure("status", "VmHWM").unwrap() < 100_000);
}

#[test]
fn a_frozen_child_times_out_even_on_a_large_request_and_is_replaced() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let mut session = broker(&home, &["a", &mock.target, "--timeout", "1"]);
    wait_until("the start", || !session.call("a.do", json!({})).is_error());
    let frozen = mock.process();
    frozen.signal(Signal::SIGSTOP);
    let large = json!({"text": "x".repeat(200_000)});
    let calls = [session.begin_call("a.do", large.clone()), session.begin_call("a.do", large)];
    let mut errors = calls.map(|id| session.reply(id).error_text());
    errors.sort_by_key(|text| text.contains("not sent"));
    assert_contains(&errors[0], "its outcome is unknown");
    assert_contains(&errors[1], "it was not sent");
    frozen.wait_until_gone();
    wait_until("a new start", || !session.call("a.do", json!({})).is_error());
}

#[test]
fn an_eager_child_starts_at_once_and_a_required_one_takes_the_broker_along() {
    let home = Home::create();
    let (eager, required) = (Mock::new(&home, "eager"), Mock::new(&home, "required"));
    let args =
        ["eager", &eager.target, "--eager", "sad", "stdio:exit 4", "--eager", "needed", &required.target, "--required"];
    let mut session = broker(&home, &args);
    session.wait_for_stderr("sad: the server ended (exit status: 4)");
    let bystander = eager.process();
    session.call("needed.do", json!({})).assert_ok();
    required.process().signal(Signal::SIGKILL);
    assert_eq!(session.wait().code(), Some(1));
    assert_contains(&session.stderr(), "needed: required child");
    bystander.wait_until_gone();

    let mut session =
        Session::start(&mut command(&home, &["needed", "stdio:exit 4", "--required"]), Revision::V2025_11);
    assert_eq!(session.wait().code(), Some(1));
    assert_contains(&session.stderr(), "needed: required child");
}

#[test]
fn an_idle_child_may_leave_or_change_its_mind_and_the_next_use_starts_it() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let mut session = broker(&home, &["a", &mock.target, "--required"]);
    session.call("a.do", json!({})).assert_ok();
    let first = mock.process();
    for (count, accepted) in [(1, false), (2, true)] {
        assert!(first.is_alive());
        let verdict = json!(["result", json!({"accepted": accepted}).to_string()]);
        mock.set(
            "on",
            json!({"tools/list": [["notify", "anyevent-mcp/idle-exit"]], "anyevent-mcp/shutdown": [verdict]}),
        );
        // A wish that comes while the last one is being settled is not heard.
        wait_until("the broker to ask", || {
            mock.heard("anyevent-mcp/shutdown").len() >= count || session.call("list-tools", json!({})).is_error()
        });
    }
    mock.set("on", json!({}));
    wait_until("a new start", || session.call("a.do", json!({})).assert_ok().text().is_empty() || mock.starts() > 1);
    assert!(!first.is_alive());
}

#[test]
fn the_idle_option_stops_a_child_between_calls_and_never_during_one() {
    let home = Home::create();
    let (mock, clock) = (Mock::new(&home, "a"), Mock::new(&home, "clock"));
    let mut session = broker(&home, &["a", &mock.target, "--idle", "0.3", "clock", &clock.target, "--idle", "0.6"]);
    let held = session.begin_call("a.do", steps(json!([["hold"]])));
    mock.hears("tools/call", 1);
    let first = mock.process();
    session.call("clock.do", json!({})).assert_ok();
    session.wait_for_stderr("clock: stopped, as it was idle");
    session.call("a.do", steps(json!([["release"]]))).assert_ok();
    session.reply(held).assert_text("released");
    first.wait_until_gone();
    assert!(childrens_tools(&mut session).contains(&"a.do".into()));
    assert_eq!(mock.starts(), 1);
    session.call("a.do", json!({})).assert_ok();
}

#[test]
fn hundreds_of_calls_that_hang_in_one_child_leave_room_for_another() {
    let home = Home::create();
    let (good, slow) = (Mock::new(&home, "good"), Mock::new(&home, "slow"));
    let mut session = broker(&home, &["good", &good.target, "slow", &slow.target]);
    (0..200).for_each(|_| _ = session.begin_call("slow.do", steps(json!([["hold"]]))));
    session.call("good.do", json!({})).assert_ok();
}

#[test]
fn a_slow_first_list_does_not_count_as_idleness() {
    need_level_1!();
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    mock.set("on", json!({"tools/list": [["dawdle", 4]]}));
    let mut session = broker(&home, &["a", &mock.target, "--idle", "3"]);
    assert_eq!(childrens_tools(&mut session), ["a.do", "a.other"]);
    session.call("a.do", json!({})).assert_ok();
    assert_eq!(mock.starts(), 1);
}
