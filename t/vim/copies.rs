//! Other ways to the text of a hidden file: hard links, and the editor's own copies.

use super::editor::Editor;
use super::rig::{ALLOW_ALL, Rig, url};
use crate::support::{Home, assert_lacks, json};

in_both_editors!(hard_links_reveal_no_hidden_file_and_are_not_written_through, the_editors_own_copies_are_hidden);

/// None of the files can be opened. Once the user has opened them, nothing shows them.
fn assert_hidden(rig: &mut Rig, paths: &[String]) {
    for path in paths {
        rig.call("open", json!({"path": path})).assert_tool_error("is hidden");
        let buffer = rig.editor.eval(&format!("bufadd('{path}')"));
        rig.editor.run(&format!("silent call bufload({buffer})"));
        rig.call("read-lines", json!({"buffer": buffer, "ranges": ["%"]})).assert_tool_error("is hidden");
    }
    assert_lacks(&rig.call("grep", json!({"pattern": "secret"})).text(), "secret");
    assert_eq!(rig.call("state", json!({})).object()["ed"]["buffers"].as_array().unwrap().len(), 1);
}

fn hard_links_reveal_no_hidden_file_and_are_not_written_through(program: &str) {
    let home = Home::create();
    home.settings("[program mcp-vim]\nhide.env = *.env\nhide.keys = ~/*/key\n");
    home.rules("vim-default", &format!("[rule]\ndecision=deny\naction=read\npath={}\n", home.absolute("private")));
    let secrets = [".ssh/deep/id", ".netrc", "project/x/a.env", "other/key", "private/a", ".config/anyevent-mcp/a"];
    let mut links = Vec::new();
    for secret in secrets {
        home.write(secret, "secret\n");
        links.push(home.absolute(format!("project/link-{}", links.len())));
        std::fs::hard_link(home.path(secret), links.last().unwrap()).unwrap();
    }
    home.write("project/.git/hooks/pre-commit", "hook\n");
    home.sh("ln .git/hooks/pre-commit plain");
    let mut rig = Rig::with(home, program, ALLOW_ALL);
    assert_hidden(&mut rig, &links);

    let buffer = rig.call("open", json!({"path": "plain"})).object()["buffer"].as_u64().unwrap();
    rig.patch(buffer, "@@ -0 @@\n+more\n").assert_ok();
    rig.edit("save", buffer, json!({})).assert_tool_error("multiply-linked");
    assert_eq!(rig.home.read("project/.git/hooks/pre-commit"), "hook\n");
}

fn the_editors_own_copies_are_hidden(program: &str) {
    let home = Home::create();
    home.write(".netrc", "secret\n");
    home.mkdir("kept");
    let kept = home.absolute("kept");
    let user = Editor::start(&home, program, &[]);
    user.run("set hidden backup undofile backupskip=");
    for places in [".", &kept, &format!("{kept}//")] {
        user.run(&format!("set directory={places} backupdir={places} undodir={places} | edit ~/.netrc"));
        user.run("call append(0, ['secret', 'secret']) | let &undolevels = &undolevels | 1delete | write | preserve");
        user.run("let g:swap = swapname('%') | let g:held = readfile(g:swap, 'b') | bwipeout");
        // As a crash leaves them, when other swap files have taken the earlier endings.
        user.run("for ending in ['wo', 'vg'] | call writefile(g:held, g:swap[:-3] . ending, 'b') | endfor");
    }
    user.run("set backupext=.old patchmode=.first | edit ~/.netrc | write | write | yank");
    user.run(if program == "vim" { "set vif=~/.viminfo | wviminfo" } else { "set sdf=~/kept/main.shada | wshada" });
    let found = home.sh("grep -rla secret ~ --exclude=.netrc");
    let copies: Vec<_> = found.lines().map(String::from).collect();
    let history = if program == "vim" { "viminfo" } else { "shada" };
    for ending in [".swp", ".swo", ".svg", "/.netrc~", ".un~", "%.netrc", ".old", ".first", history] {
        assert!(copies.iter().any(|copy| copy.ends_with(ending)), "{ending} in {found}");
    }

    let mut rig = Rig::with(home, program, ALLOW_ALL);
    rig.editor.run("set backupext=.old patchmode=.first | McpDisconnect");
    rig.editor.connect(&url(rig.port), "ed");
    assert_hidden(&mut rig, &copies);
    rig.open("picture.svg", "<svg/>\n");
}
