//! Connecting, losing and regaining editors, and editors that do not answer.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use nix::sys::signal::Signal;

use super::editor::Editor;
use super::original::Original;
use super::rig::{ALLOW_ALL, Rig, TOKEN, port_of, serve, url};
use crate::support::{
    DEADLINE, Home, Reply, Value, assert_contains, assert_lacks, json, repository, wait_for, wait_until,
};

const IMPATIENT: &[&str] = &["--auto-allow", "*", "-s", "peer_timeout=2"];

/// Stops the editor until the returned function is called.
fn block(editor: &Editor, home: &Home, program: &str) -> fn(&Editor) {
    if program == "nvim" {
        editor.press(":set cmdheight=1\r:call writefile([], 'blocked') | echo \"a\\nb\\nc\"\r");
        wait_until("the hit-enter prompt", || home.exists("project/blocked"));
        return |editor| editor.press("\r");
    }
    // Vim reads its channels even at a hit-enter prompt.
    editor.process().signal(Signal::SIGSTOP);
    |editor| editor.process().signal(Signal::SIGCONT)
}

in_both_editors!(
    a_refused_hello_says_why,
    the_editor_waits_for_a_server_and_outlives_it,
    a_stuck_editor_times_out_alone_and_the_edit_never_lands,
    a_buffer_is_neither_read_nor_edited_at_its_swap_file_prompt,
    an_edit_that_was_held_up_in_the_editor_expires,
    the_plugin_drops_work_that_was_cancelled_has_expired_or_is_for_another_file,
    an_editor_that_dies_fails_the_open_call,
    a_command_that_outlasts_its_call_is_in_doubt,
    it_works_under_the_broker_with_eager,
    the_help_opens_and_its_tags_are_current,
);

fn a_refused_hello_says_why(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let second = Editor::start(&rig.home, program, &[]);
    assert_contains(&second.run("McpStatus"), "not connected");
    assert_contains(&second.run("Mcp ed"), "g:mcp_broker_url");
    assert_contains(&second.run("Mcp http://127.0.0.1/token/ed"), "HOST:PORT");
    assert_eq!(second.eval("McpHasTarget()"), 0);
    second.run(&format!("Mcp http://127.0.0.1:{}/wrong/ed", rig.port));
    assert_contains(&second.wait_for_status("refused"), "token");
    second.run(&format!("let g:mcp_broker_url = '{}' | Xpcse ed", url(rig.port)));
    assert_lacks(&second.wait_for_status("already connected as ed"), TOKEN);
    assert_contains(&second.run("messages"), "choose another name");
    assert_eq!(rig.call("ex", json!({"command": "echon @%"})).object()["output"], "a.txt");
    second.connect("", "second");
    rig.server.call("targets", json!({})).assert_text(r#"["ed","second"]"#);
    rig.editor.run("McpDisconnect");
    wait_until("the editor to leave", || rig.server.call("targets", json!({})).text() == r#"["second"]"#);
    rig.call("state", json!({})).assert_tool_error("no editor is connected as \"ed\"");
}

fn the_editor_waits_for_a_server_and_outlives_it(program: &str) {
    need_level_1!();
    let home = Home::create();
    let (_, port) = serve(&home, &[]);
    let editor = Editor::start(&home, program, &[]);
    editor.run(&format!("Mcp {}ed", url(port)));
    editor.wait_for_status("retrying");
    assert_eq!(editor.eval("McpHasTarget()"), 1);
    for _ in 0..2 {
        let (mut server, _) = serve(&home, &["--auto-allow", "*", "-s", &format!("bind=127.0.0.1:{port}")]);
        wait_until("the editor", || server.call("targets", json!({})).text() == r#"["ed"]"#);
        server.call("state", json!({"target": "ed"})).assert_ok();
        assert!(server.close_stdin_and_wait().success());
    }
}

fn a_stuck_editor_times_out_alone_and_the_edit_never_lands(program: &str) {
    need_level_1!();
    let mut rig = Rig::with(Home::create(), program, IMPATIENT);
    let other = Editor::start(&rig.home, program, &[]);
    other.connect(&url(rig.port), "other");
    let edit = json!({"buffer": 1, "diff": "@@ -0 @@\n+late\n", "expected_changedtick": rig.tick(1)});
    let release = block(&rig.editor, &rig.home, program);
    wait_until("a timeout", || rig.call("state", json!({})).is_error());
    rig.call("apply-diff", edit)
        .assert_tool_error("timed out")
        .assert_tool_error("Nothing was done")
        .assert_in_doubt(false);
    let all = wait_for("the other's state", || {
        Some(rig.server.call("state", json!({})).object()).filter(|it| it["other"]["cwd"].is_string())
    });
    assert_contains(all["ed"]["error"].as_str().unwrap(), "at a prompt");
    release(&rig.editor);
    wait_until("an answer", || !rig.call("state", json!({})).is_error());
    assert_eq!(rig.lines(1), "one two three four five");
}

fn a_buffer_is_neither_read_nor_edited_at_its_swap_file_prompt(program: &str) {
    need_level_1!();
    let mut rig = Rig::with(Home::create(), program, IMPATIENT);
    rig.home.write("project/b.txt", "b\n");
    let other = Editor::start(&rig.home, program, &["b.txt"]);
    other.type_keys("ix\x1b:preserve\r");
    rig.editor.run("autocmd SwapExists * call writefile([], 'asking')");
    rig.editor.press(":edit b.txt\r");
    wait_until("the prompt", || rig.home.exists("project/asking"));
    rig.call("read-lines", json!({"buffer": 2, "ranges": ["%"]})).assert_tool_error("at a prompt");
    rig.call("ex", json!({"command": "call setline(1, 'late')"})).assert_tool_error("at a prompt");
    rig.editor.press("e");
    wait_until("an answer", || !rig.call("state", json!({})).is_error());
    assert_eq!(rig.lines(2), "b");
}

fn an_edit_that_was_held_up_in_the_editor_expires(program: &str) {
    need_level_1!();
    let mut rig = Rig::with(Home::create(), program, IMPATIENT);
    rig.home.write("project/b.txt", "b\n");
    rig.editor.run("badd b.txt");
    rig.editor
        .run("autocmd BufReadPost b.txt call writefile([], 'held') | while !filereadable('go') | sleep 10m | endwhile");
    let arguments = json!({"buffer": 2, "command": "call setline(1, 'late')"});
    wait_until("the load", || rig.call("ex", arguments.clone()).is_error() && rig.home.exists("project/held"));
    rig.home.write("project/go", "");
    wait_until("an answer", || !rig.call("state", json!({})).is_error());
    assert_eq!(rig.lines(2), "b");
}

fn the_plugin_drops_work_that_was_cancelled_has_expired_or_is_for_another_file(program: &str) {
    need_level_1!();
    let (home, door) = (Home::create(), TcpListener::bind("127.0.0.1:0").unwrap());
    let editor = Editor::start(&home, program, &["a.txt"]);
    editor.run(&format!("Mcp {}ed", url(door.local_addr().unwrap().port())));
    let stream = door.accept().unwrap().0;
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    let mut replies = BufReader::new(&stream).lines().skip(2);
    let mut exchange = |messages: &[Value]| {
        let lines: String = messages.iter().map(|message| json!([0, message]).to_string() + "\n").collect();
        (&stream).write_all(lines.as_bytes()).unwrap();
        serde_json::from_str::<Value>(&replies.next().unwrap().unwrap()).unwrap()[1].take()
    };
    let view = exchange(&[json!(["call", 1, "locate", [1]])])[3].take();
    let work = |id: u64, lease: i64| {
        let terms = json!({"expires": view["clock"].as_i64().unwrap() + lease, "about": [1], "seal": view["seal"]});
        json!(["call", id, "guarded", terms, "ex", [format!("call append('$', {id})"), null, null, 9]])
    };
    assert_eq!(exchange(&[work(2, 900_000), json!(["cancel", 2]), work(3, 900_000)])[1], 3);
    assert_contains(&exchange(&[work(4, -1)]).to_string(), "rpc/expired");
    editor.run("file b.txt");
    assert_contains(&exchange(&[work(5, 900_000)]).to_string(), "rpc/moved");
    assert_eq!(editor.eval("getline(1, '$')"), json!(["", "3"]));
}

fn an_editor_that_dies_fails_the_open_call(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let id = rig.server.begin_call("ex", json!({"target": "ed", "command": "call writefile([], 'begun') | sleep 100"}));
    wait_until("the command", || rig.home.exists("project/begun"));
    rig.editor.process().signal(Signal::SIGKILL);
    rig.server.reply(id).assert_tool_error("vim disconnected").assert_in_doubt(true);
    rig.server.call("targets", json!({})).assert_text("[]");
    assert_eq!(rig.server.call("state", json!({})).object(), json!({}));
}

fn a_command_that_outlasts_its_call_is_in_doubt(program: &str) {
    need_level_1!();
    let mut rig = Rig::with(Home::create(), program, IMPATIENT);
    let slow = json!({"command": "sleep 100"});
    // On a loaded machine an attempt may time out before it is sent.
    let is_ours = |reply: &Reply| reply.0.to_string().contains("may still finish");
    let reply = wait_for("the command", || Some(rig.call("ex", slow.clone())).filter(is_ours));
    reply.assert_tool_error("timed out").assert_in_doubt(true);
}

fn it_works_under_the_broker_with_eager(program: &str) {
    need_level_1!();
    let home = Home::create();
    let (_, port) = serve(&home, &[]);
    home.rules("vim-editor", "[rule]\ndecision=allow\naction=^\nsandbox-grants=\n");
    home.run("mcp-vim", &["--name", "editor", "--print-url"]).assert_success();
    let settings = home.read(home.config_dir().join("global.ini"));
    home.settings(&format!("{settings}\n[instance editor]\nbind = 127.0.0.1:{port}\n"));
    let mut broker = home.spawn("mcp-multibroker", &["--stdio", "vim", "stdio:mcp-vim --name editor", "--eager"]);
    let printed = home.run("mcp-vim", &["--name", "editor", "--print-url"]).stdout;
    let editor = Editor::start(&home, program, &[]);
    editor.connect(printed.trim(), "my-editor");
    broker.call("vim.targets", json!({})).assert_text(r#"["my-editor"]"#);
    let tick = broker.call("vim.state", json!({})).object()["my-editor"]["buffers"][0]["changedtick"].take();
    let edit = json!({"target": "my-editor", "buffer": 1, "diff": "@@ -0 @@\n+hello\n", "expected_changedtick": tick});
    broker.call("vim.apply-diff", edit).assert_ok();
    assert_eq!(editor.eval("getline(1, '$')"), json!(["hello"]));
}

fn the_help_opens_and_its_tags_are_current(program: &str) {
    need_level_1!();
    let home = Home::create();
    let shipped = |name| std::fs::read_to_string(repository().join("vim/doc").join(name)).unwrap();
    home.write("project/doc/mcp-vim.txt", shipped("mcp-vim.txt"));
    let editor = Editor::start(&home, program, &[]);
    editor.run("helptags doc | help :McpStatus");
    assert_eq!(home.read("project/doc/tags"), shipped("tags"));
    assert_eq!(editor.eval("expand('%:t')"), "mcp-vim.txt");
}

#[test]
fn a_second_server_on_the_port_says_so_and_leaves_the_first_alone() {
    let home = Home::create();
    let (mut first, _) = serve(&home, ALLOW_ALL);
    let _editor = Original::connect(&mut first, "ed", "1");
    let bind = format!("127.0.0.1:{}", port_of(&first));
    home.run("mcp-vim", &["--stdio", "--bind", &bind]).assert_failure("--bind");
    first.call("targets", json!({})).assert_text(r#"["ed"]"#);
}

#[test]
fn a_silent_editor_is_dropped_and_a_live_one_is_kept() {
    need_level_1!();
    need_programs!("vim");
    let mut rig = Rig::with(Home::create(), "vim", &["--auto-allow", "*", "-s", "peer_heartbeat=1"]);
    let mut silent = Original::connect(&mut rig.server, "silent", "1");
    let id = rig.server.begin_call("state", json!({"target": "silent"}));
    rig.server.reply(id).assert_tool_error("vim disconnected").assert_tool_error("silent for 4 s");
    let pings: Vec<Value> = std::iter::from_fn(|| silent.receive()).filter(|message| message[1] == 0).collect();
    assert_eq!(pings, vec![json!(["call", 0, "state"]); 3]);
    rig.server.call("targets", json!({})).assert_text(r#"["ed"]"#);
    assert_lacks(&rig.server.stderr(), "editor ed: disconnected");
}
