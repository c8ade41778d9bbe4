//! The limits and the files of the change store.

use std::fs;
use std::path::PathBuf;

use super::{assert_refused, listing, operate, sample, stage, state, write};
use crate::support::{Home, Session, assert_contains, json};

fn segments(home: &Home) -> Vec<PathBuf> {
    let paths = fs::read_dir(home.state_dir().join("changes")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).collect()
}

#[test]
fn small_changes_share_one_file_and_no_worker_holds_any_of_the_store_afterwards() {
    let home = sample();
    let mut fs = home.fs();
    (0..30).for_each(|number| drop(write(&mut fs, "a", &number.to_string())));
    assert_eq!(segments(&home).len(), 1);
    for worker in fs.process().descendants() {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", worker.id)).into_iter().flatten().flatten();
        let open: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
        assert!(open.iter().all(|path| !path.starts_with(home.state_dir())), "{open:?}");
    }
    fs.call("file-read", json!({"path": segments(&home)[0]})).assert_tool_error("hidden");
}

#[test]
fn the_oldest_changes_go_when_the_store_is_full() {
    let home = Home::create();
    home.settings("[global]\nundo_bytes = 200000\n");
    let mut fs = home.fs();
    let ids: Vec<_> = (0..30).map(|number| write(&mut fs, &format!("f{number}"), &"x".repeat(30_000))).collect();
    assert!(segments(&home).iter().map(|path| path.metadata().unwrap().len()).sum::<u64>() <= 200_000);
    assert_refused(&home, &mut fs, "undo", &ids[0], "aged out");
    operate(&mut fs, "undo", &ids[29]).assert_ok();
}

#[test]
fn old_changes_go_at_the_next_start() {
    let home = sample();
    let mut first = home.fs();
    let id = write(&mut first, "a", "new");
    first.close_stdin_and_wait();
    home.sh("touch -d '6 days ago' ../.local/state/anyevent-mcp/changes/*");
    assert_eq!(state(&mut home.fs(), &id), "done");
    home.settings("[global]\nundo_days = 5\n");
    assert_eq!((listing(&mut home.fs()), segments(&home)), ("There are no changes.".into(), Vec::new()));
}

#[test]
fn a_change_too_large_to_keep_is_made_and_says_so() {
    for (setting, why) in [("undo_change_bytes = 300", "too large to keep"), ("undo_bytes = 0", "turned off")] {
        let home = sample();
        home.settings(&format!("[global]\n{setting}\n"));
        let mut fs = home.fs();
        let removal = json!({"path": "src", "rmdir": true, "recursive": true});
        for (tool, arguments) in [("file-write", json!({"path": "a", "text": "x".repeat(400)})), ("path-op", removal)] {
            let result = fs.call(tool, arguments).object();
            assert_contains(result["warning"].as_str().unwrap(), why);
            assert!(result.get("change").is_none());
        }
        assert_eq!((home.read("project/a").len(), home.exists("project/src")), (400, false));
        let listed = listing(&mut fs);
        assert_contains(&listed, "not-kept\tpath-op\tD src/");
        assert_refused(&home, &mut fs, "undo", listed.split('\t').next().unwrap(), why);
    }
}

#[test]
fn a_damaged_or_later_log_stops_nothing_else() {
    let home = sample();
    let mut first = home.fs();
    let (kept, cut) = (write(&mut first, "a", "new"), write(&mut first, "run", "new"));
    first.close_stdin_and_wait();
    home.sh("cd ../.local/state/anyevent-mcp/changes && truncate -s -350 * && echo '{\"version\":9}' >0000000a.log");
    let mut fs = home.fs();
    assert_refused(&home, &mut fs, "undo", &cut, "cannot read the change");
    assert_refused(&home, &mut fs, "undo", "0000000a-1", "a later version");
    operate(&mut fs, "undo", &kept).assert_ok();
}

#[test]
fn nothing_more_is_staged_beyond_the_limit_and_nothing_staged_is_lost() {
    need_overlays!();
    let home = sample();
    home.settings("[global]\nstaged_bytes = 1000\n");
    let mut fs = home.fs();
    let (first, second) = (stage(&mut fs, "truncate -s 600 b"), stage(&mut fs, "truncate -s 600 c"));
    for staging in [json!(true), json!(first)] {
        fs.call("exec", json!({"argv": ["true"], "stage": staging})).assert_tool_error("hold 1200 bytes");
    }
    operate(&mut fs, "apply", &second).assert_ok();
    stage(&mut fs, "true");
    assert_eq!((state(&mut fs, &first), home.read("project/c").len()), ("staged".into(), 600));
}

#[test]
fn a_list_reads_what_it_shows_however_many_changes_there_are() {
    need_level_1!();
    let home = Home::create();
    let mut fs = home.fs();
    let ids: Vec<_> = (0..1300).map(|number| write(&mut fs, "a", &number.to_string())).collect();
    let list = |fs: &mut Session| {
        let before = fs.process().figure("io", "syscr").unwrap();
        (listing(fs), fs.process().figure("io", "syscr").unwrap() - before)
    };
    let (listed, reads) = list(&mut fs);
    assert!(listed.lines().filter_map(|line| Some(line.split_once('\t')?.0)).eq(ids.iter().rev().take(50)), "{listed}");
    assert!(reads < 700, "{reads}");
    let (listed, reads) = list(&mut home.fs_with(&["--name", "other"]));
    assert!(listed == "There are no changes." && reads < 300, "{reads}");
}

#[test]
fn changes_are_kept_again_after_the_store_was_removed_under_a_running_server() {
    let home = sample();
    let mut fs = home.fs();
    write(&mut fs, "a", "first");
    fs::remove_dir_all(home.state_dir().join("changes")).unwrap();
    let id = write(&mut fs, "a", "second");
    operate(&mut fs, "undo", &id).assert_ok();
    assert_eq!(home.read("project/a"), "first");
}
