//! The steps that connect an editor.

use super::*;
use crate::vim::editor::Editor;

#[test]
fn an_editor_connects_to_the_server_alone_and_under_the_broker() {
    need_programs!("vim");
    let [alone, under_broker] = Example::at("mcp-vim.md#connecting-an-editor").commands();
    for (command, tool) in [(alone, "targets"), (under_broker, "vim.targets")] {
        let home = Home::create();
        home.rules("vim-editor", "[rule]\ndecision=allow\naction=read\nsandbox-grants=\n");
        let mut server = command.serve(&home);
        let (editor, url) = (Editor::start(&home, "vim", &[]), home.sh("mcp-vim --name editor --print-url"));
        let typed =
            Example::at("mcp-vim.md#connecting-an-editor 2").with("http://127.0.0.1:PORT/TOKEN/", url.trim_end());
        editor.run(typed.trim_end());
        editor.wait_for_status(": connected");
        assert_contains(&server.call(tool, json!({})).text(), "my-editor");
    }
}
