//! mcp-vim, with real Vim and real Neovim on a terminal.

/// Makes two tests of each function: one that passes it `vim`, and one `nvim`.
macro_rules! in_both_editors {
    ($($name:ident),* $(,)?) => {
        in_both_editors!(@ vim: $($name)*);
        in_both_editors!(@ nvim: $($name)*);
    };
    (@ $program:ident: $($name:ident)*) => {
        mod $program {
            $(#[test]
            fn $name() {
                need_programs!(stringify!($program));
                super::$name(stringify!($program))
            })*
        }
    };
}

mod copies;
mod editing;
pub mod editor;
mod linking;
mod original;
mod patterns;
mod permissions;
mod reading;
mod rig;
