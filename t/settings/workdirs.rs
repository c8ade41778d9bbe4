//! Naming, numbering and selecting workdirs.

use std::os::unix::fs::PermissionsExt;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::{Home, Session, Value, assert_contains, json};

const REGISTRY: &str = ".config/anyevent-mcp/fs-workdir-ids.json";
const DAY: u64 = 86400;

/// Serves directories that each hold a file `name` with their own name.
fn serve(home: &Home, workdirs: &[&str]) -> Session {
    workdirs.iter().for_each(|workdir| home.write(format!("{workdir}/name"), workdir));
    home.spawn("mcp-fs", &[&["--stdio", "--auto-allow", "*"], workdirs].concat())
}

fn ids(fs: &mut Session) -> Value {
    fs.call("workdirs", json!({})).object()["workdirs"].take()
}

#[test]
fn ids_survive_restarts_and_reordering() {
    let home = Home::create();
    assert_eq!(ids(&mut serve(&home, &["a", "b"])), json!({"1": "a", "2": "b"}));
    assert_eq!(ids(&mut serve(&home, &["c", "./b/", "a", "b"])), json!({"1": "a", "2": "./b/", "3": "c"}));
    let registry: Value = serde_json::from_str(&home.read(REGISTRY)).unwrap();
    assert_eq!(registry["2"][0], home.absolute("b"));
}

#[test]
fn an_id_unused_for_a_week_is_given_out_again() {
    let home = Home::create();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let saved = json!({"1": ["/recent", now - 6 * DAY], "2": ["/old", now - 8 * DAY], "7": [home.absolute("a"), 1]});
    home.write(REGISTRY, saved.to_string());
    assert_eq!(ids(&mut serve(&home, &["a", "b"])), json!({"7": "a", "2": "b"}));
    let registry: Value = serde_json::from_str(&home.read(REGISTRY)).unwrap();
    assert_eq!(registry["1"], saved["1"]);
    assert!(registry["7"][1].as_u64().unwrap() >= now);
}

#[test]
fn servers_that_start_together_get_different_ids() {
    let home = &Home::create();
    let mut all: Vec<_> = std::thread::scope(|threads| {
        let starts = ["a", "b", "c", "d", "e", "f"].map(|name| threads.spawn(move || ids(&mut serve(home, &[name]))));
        starts.into_iter().flat_map(|start| start.join().unwrap().as_object().unwrap().keys().next().cloned()).collect()
    });
    all.sort();
    assert_eq!(all, ["1", "2", "3", "4", "5", "6"]);
}

#[test]
fn a_damaged_registry_stops_the_start_and_is_kept() {
    let home = Home::create();
    home.write(REGISTRY, r#"{"0": ["/a", 1]}"#);
    home.run("mcp-fs", &["--stdio", "project"]).assert_failure("fs-workdir-ids.json is damaged");
    assert_eq!(home.read(REGISTRY), r#"{"0": ["/a", 1]}"#);
}

#[test]
fn a_configuration_that_cannot_be_written_is_only_a_warning() {
    let home = Home::unprivileged();
    home.mkdir(home.config_dir());
    std::fs::set_permissions(home.config_dir(), std::fs::Permissions::from_mode(0o500)).unwrap();
    let mut fs = serve(&home, &["a"]);
    assert_eq!(fs.call("file-read", json!({"workdir": 1, "path": "name"})).object()["text"], "a");
    fs.wait_for_stderr("workdir IDs may differ at the next start");
}

#[test]
fn a_workdir_is_selected_by_id_or_by_any_of_its_paths() {
    let home = Home::create();
    serve(&home, &["elsewhere"]);
    home.mkdir("real");
    home.symlink("real", "link");
    let mut fs = serve(&home, &["a", "link"]);
    let mut read = |workdir: Value| fs.call("file-read", json!({"workdir": workdir, "path": "name"}));
    for selector in [json!(3), json!("3"), json!("link"), json!(home.absolute("link/")), json!(home.absolute("real"))] {
        assert_eq!(read(selector).object()["text"], "link");
    }
    read(json!(1)).assert_tool_error("Unknown workdir ID 1");
    read(json!(home.absolute("a/sub"))).assert_tool_error("Unknown configured workdir");
    read(json!(null)).assert_tool_error(&format!("2 ({})", home.absolute("a")));
    assert_eq!(home.audit().len(), 5, "a bad selector must fail before any check");
}

#[test]
fn one_missing_workdir_does_not_stop_the_others() {
    let home = Home::create();
    let mut fs = home.fs_with(&["unplugged"]);
    fs.wait_for_stderr("unplugged is unavailable");
    assert_contains(
        fs.call("workdirs", json!({})).object()["unavailable_workdirs"]["1"].as_str().unwrap(),
        "unplugged",
    );
    fs.call("list", json!({"workdir": "2"})).assert_ok();
    fs.call("list", json!({"workdir": "unplugged"})).assert_tool_error("unplugged is unavailable");
    home.write("file", "");
    home.run("mcp-fs", &["--stdio", "unplugged", "file"]).assert_failure("file is unavailable");
    home.run("mcp-fs", &["--stdio"]).assert_failure("name at least one directory");
}

#[test]
fn a_tilde_that_no_shell_expanded_means_the_home_directory() {
    let home = Home::create();
    let overview = home.spawn("mcp-fs", &["--stdio", "~/project"]).call("workdirs", json!({})).object();
    assert_eq!(overview["resolved_workdirs"]["1"], home.absolute("project"));
}

#[test]
fn the_place_of_a_path_decides_its_grant() {
    let home = Home::create();
    let mut fs = serve(&home, &["a", "a-old"]);
    for (path, grant) in [
        ("name", "workdir-read"),
        ("../a-old/name", "all-workdirs-read"),
        ("../project", "homedir-read"),
        ("/var/tmp", "shared-tmp"),
        ("/usr", "world-read"),
    ] {
        let found = fs.call("stat", json!({"workdir": "a", "paths": [path]})).object();
        assert!(found["result"][0]["type"].is_string(), "{found}");
        assert_eq!(home.audit().pop().unwrap()["grants"], json!([grant]));
    }
}
