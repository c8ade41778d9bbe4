//! mcp-vim, with real Vim and real Neovim on a terminal.

/// Declares each test once for Vim and once for Neovim. Its body gets the editor's program name.
macro_rules! in_both_editors {
    ($(fn $name:ident($program:ident) $body:block)*) => {
        $(fn $name($program: &'static str) {
            need_programs!($program);
            $body
        })*
        mod vim { $(#[test] fn $name() { super::$name("vim") })* }
        mod nvim { $(#[test] fn $name() { super::$name("nvim") })* }
    };
}

mod editing;
mod editor;
mod linking;
mod original;
mod permissions;
mod reading;
mod rig;
