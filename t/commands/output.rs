//! What a result keeps of long output.

use super::*;

fn text<'a>(ran: &'a Ran, field: &str) -> &'a str {
    ran.0[field].as_str().unwrap_or_else(|| panic!("no {field} in {ran:?}"))
}

#[test]
fn both_streams_keep_their_start_and_end_within_the_budget() {
    let home = Home::create();
    for (options, limit) in [(&[][..], 48_000), (&["--set", "max_result_bytes=10240"], 10_240)] {
        let reply = home.fs_with(options).try_sh(READ, "seq 300000; seq -f '\"%g\"' 200000 >&2; touch x");
        assert!((limit / 2..=limit).contains(&reply.text().len()), "{} bytes", reply.text().len());
        let ran = Ran(reply.object());
        assert!(text(&ran, "stdout").starts_with("1\n2\n") && text(&ran, "stdout_tail").ends_with("\n300000\n"));
        assert!(text(&ran, "stderr").starts_with("\"1\"\n") && text(&ran, "stderr_tail").ends_with("file system\n"));
        assert!(["truncated", "stdout_truncated", "stderr_truncated"].iter().all(|flag| ran.0[flag] == true));
        assert_contains(&ran.notes(), "max_bytes");
    }
}

#[test]
fn max_lines_and_max_bytes_cut_where_they_say() {
    let home = Home::create();
    let mut fs = home.fs();
    let lines = run(&mut fs, "exec", json!({"argv": ["seq", "9"], "max_lines": 2}));
    assert_eq!((lines.output(), text(&lines, "stdout_tail")), ("1\n2\n", "8\n9\n"));
    let bytes = run(&mut fs, "exec", json!({"argv": ["sh", "-c", "printf aé€€; printf abcd >&2"], "max_bytes": 4}));
    assert_eq!((bytes.output(), text(&bytes, "stdout_tail"), text(&bytes, "stderr")), ("aé", "€", "abcd"));
    assert_eq!(bytes.0["stderr_truncated"], false);
    let more = run(&mut fs, "exec", json!({"argv": ["seq", "100000"], "max_bytes": 600_000, "max_lines": 100_000}));
    assert_eq!((more.output().len(), &more.0["truncated"]), (588_895, &json!(false)));
}

#[test]
fn the_filter_sees_all_of_stdout_and_none_of_stderr() {
    let home = Home::create();
    let first = if crate::support::level() > 0 { 1 } else { 370_000 };
    let script = format!("seq {first} 400000; printf 'error\\r\\nlast error'; echo other >&2");
    let ran = run(&mut home.fs(), "exec", json!({"argv": ["sh", "-c", script], "grep": "(?<!\\w)error$|^39999[89]"}));
    assert_eq!((ran.output(), text(&ran, "stderr")), ("399998\n399999\nerror\r\nlast error", "other\n"));
    assert_eq!(ran.0["truncated"], false);
}

#[test]
fn a_filter_that_fails_is_an_error_that_keeps_the_exit_status() {
    let home = Home::create();
    let script = format!("echo {}; exit 4", "a".repeat(60));
    let reply = home.fs().call("exec", json!({"argv": ["sh", "-c", script], "grep": "^(a*)*\\1b"}));
    let result: Value = serde_json::from_str(&reply.error_text()).unwrap();
    assert_eq!(result["exit"], 4);
    assert_contains(result["filter_error"].as_str().unwrap(), "costly");
}

#[test]
fn endless_lines_and_binary_output_take_bounded_memory() {
    let home = Home::create();
    let mut fs = home.fs();
    let zeros = run(&mut fs, "exec", json!({"argv": ["head", "-c", "200000000", "/dev/zero"]}));
    assert!(zeros.0.to_string().len() <= 48_000);
    let filtered = run(&mut fs, "exec", json!({"argv": ["head", "-c", "3000000", "/dev/zero"], "grep": "x"}));
    assert_eq!((filtered.output(), &filtered.0["capture_truncated"]), ("", &json!(true)));
    assert!(fs.process().figure("status", "VmHWM").unwrap() < 60_000);
    let latin1 = fs.sh(READ, "printf 'caf\\351'");
    assert_eq!(latin1.output(), "caf\u{FFFD}");
    assert_contains(&latin1.notes(), "not UTF-8");
}
