//! How the index follows changes, and recovers.

use nix::sys::signal::Signal;

use super::*;

#[test]
fn every_change_is_in_the_very_next_search() {
    let home = Home::create();
    home.sh("git init -q; mkdir -p a/b; echo plum > a/b/one; echo plum > a.txt");
    let mut server = serve(&home, &[]);
    for (script, expected) in [
        ("", "a.txt a/b/one"),
        ("echo pear > a.txt", "a/b/one"),
        ("echo plum > a.txt", "a.txt a/b/one"),
        ("mv a c", "a.txt c/b/one"),
        ("echo plum > c/b/two; rm a.txt", "c/b/one c/b/two"),
        ("mkdir -p d/e; echo plum > d/e/new; echo x > c/b/t; mv c/b/t c/b/one", "c/b/two d/e/new"),
        ("echo e/ > .gitignore", "c/b/two"),
        ("echo plum > d/e/ignored", "c/b/two"),
        ("rm .gitignore; echo two >> .git/info/exclude", "d/e/ignored d/e/new"),
        ("echo new >> .git/info/exclude", "d/e/ignored"),
        ("mv d ../gone; echo plum > ../gone/e/more; echo plum > d", "d"),
        ("rm d; ln -s ../gone d", ""),
    ] {
        home.sh(script);
        let mut paths = found(&mut server, "plum");
        paths.sort();
        assert_eq!(paths.join(" "), expected, "after {script}");
    }
}

#[test]
fn changes_are_caught_after_lost_events_a_lost_worker_and_a_restart() {
    let home = Home::create();
    let mut server = serve(&home, &[]);
    search(&mut server, "x");
    let queue: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    let busy = ["project/p", "project/q"].map(|path| fs::File::create(home.path(path)).unwrap());
    (0..queue.min(60_000) + 2).for_each(|n| busy[n % 2].set_len(0).unwrap());
    home.write("project/a", "overflow");
    assert_eq!(found(&mut server, "overflow"), ["a"]);

    home.write("project/a", "killed");
    let workers = server.process().descendants();
    workers.iter().for_each(|process| process.signal(Signal::SIGKILL));
    workers.iter().for_each(Process::wait_until_gone);
    assert_eq!(found(&mut server, "killed"), ["a"]);

    server.kill();
    home.write("project/a", "absent");
    assert_eq!(found(&mut serve(&home, &[]), "absent"), ["a"]);
}

#[test]
fn two_servers_share_an_index() {
    let home = Home::create();
    let mut servers = [serve(&home, &[]), serve(&home, &[])];
    for (turn, word) in ["one", "two", "three", "four"].into_iter().enumerate() {
        home.write("project/a", word);
        let other = servers[turn % 2].begin_call("context_search", json!({"query": word}));
        assert_eq!(found(&mut servers[1 - turn % 2], word), ["a"]);
        assert_eq!(servers[turn % 2].reply(other).object()["sourceKeys"], json!(["a"]));
    }
}

#[test]
fn only_what_changed_is_written_again() {
    let home = Home::create();
    home.write("project/a.md", "# One\nfirst\n# Two\nsecond\n");
    home.write("project/b.md", "other");
    let mut server = serve(&home, &[]);
    assert_eq!(server.call("sync_status", json!({})).object()["status"], "idle");
    let run = server.call("sync_run", json!({})).object();
    assert_eq!(
        [&run["status"], &run["documentsIngested"], &run["chunksWritten"]],
        [&json!("Completed"), &json!(2), &json!(3)]
    );
    // A file that was read within a tick of its last change is read once more.
    wait_until("a run reads nothing", || server.call("sync_run", json!({})).object()["documentsIngested"] == 0);

    home.write("project/a.md", "# One\nfirst\nand more\n# Two\nsecond\n");
    let run = server.call("sync_run", json!({})).object();
    assert_eq!([&run["documentsIngested"], &run["chunksWritten"]], [1, 1]);
    assert_eq!(search(&mut server, "second")["chunks"][0]["startLine"], 4);
    let status = serve(&home, &[]).call("sync_status", json!({})).object();
    assert_eq!(
        (&status["lastRun"], &status["index"]),
        (&run["startedAt"], &json!({"documents": 2, "pending": 0, "chunks": 3}))
    );
}

#[test]
fn a_long_run_reports_progress_and_goes_on_where_its_time_ran_out() {
    let home = Home::create();
    (0..450).for_each(|n| home.write(format!("project/{n}"), format!("word{n}")));
    let mut server = serve(&home, &["-s", "call_wait=1"]);
    let run = server.request("tools/call", json!({"name": "sync_run", "_meta": {"progressToken": 7}})).object();
    assert_eq!(
        (&run["status"], &run["notes"][0]),
        (&json!("Incomplete"), &json!("50 documents are not indexed yet; call again to go on."))
    );
    assert_eq!(server.message("notifications/progress")["params"]["total"], 450.0);
    assert_eq!(found(&mut server, "word99"), ["99"]);
    assert_eq!(server.call("sync_status", json!({})).object()["index"]["pending"], 0);

    home.write("project/.ignore", "*");
    let result = search(&mut server, "word99");
    assert_eq!(result["chunks"], json!([]), "what is yet to be removed is no hit");
    assert_contains(&result["notes"].to_string(), "50 documents");
    home.sh("rm .ignore");
    search(&mut server, "word99");
    assert_eq!(found(&mut server, "word99"), ["99"]);
}

#[test]
fn a_damaged_index_is_rebuilt_with_its_logs() {
    let home = Home::create();
    home.write("project/a", "quince");
    let mut server = serve(&home, &[]);
    submit(&mut server, json!({"sourceType": "me", "sessionId": "1", "title": "A quince in the log"})).assert_ok();
    let expected = found(&mut server, "quince");
    assert_eq!(expected.len(), 2);
    let index = kept(&home, "index-default.db");
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.fill(b'x'),
        |bytes| bytes.truncate(5000),
        |bytes| bytes[4096..].fill(0xFF),
        |bytes| bytes[63] = 9,
    ];
    for damage in damages {
        let mut bytes = home.read_bytes(&index);
        damage(&mut bytes);
        home.write(&index, bytes);
        let result = search(&mut server, "quince");
        assert_eq!(each(&result["chunks"], "path"), expected);
        assert_contains(&result["notes"].to_string(), "was built anew");
    }
    fs::remove_dir_all(home.state_dir().join("context")).unwrap();
    assert_eq!(found(&mut server, "quince"), ["a"]);
}
