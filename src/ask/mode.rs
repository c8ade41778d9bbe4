//! The ways of asking that `--ask` selects, and the helper program of each.

use super::queue::Subject;
use crate::error::Result;
use crate::text::escape;
use std::env;
use std::ffi::OsString;
use std::process::Command;

/// Holds the default of `--ask`.
pub const MODE_VARIABLE: &str = "PERL_ANYEVENT_MCP_PERMISSION_ASK";
/// Names a replacement for the program that asks for permission.
pub const PERMISSION_HELPER_VARIABLE: &str = "PERL_ANYEVENT_MCP_PERMISSION_HELPER";
/// Names a replacement for the program that shows forms.
pub const FORM_HELPER_VARIABLE: &str = "PERL_ANYEVENT_MCP_ELICITATION_HELPER";

/// Where to ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A helper program: ours tries YAD, then the terminal.
    Helper,
    /// Our helper, on the terminal.
    Tty,
    /// Our helper, with YAD.
    Yad,
    /// The client if it has forms, or else a helper.
    Auto,
    /// The client.
    Mcp,
    /// The pending queue alone.
    Queue,
    /// Nowhere.
    None,
}

impl Mode {
    /// As written after `--ask`.
    pub const NAMES: &[&str] = &["helper", "tty", "yad", "auto", "mcp", "queue", "none"];
    const ALL: [Self; 7] = [Self::Helper, Self::Tty, Self::Yad, Self::Auto, Self::Mcp, Self::Queue, Self::None];

    /// The mode that the option names, or else the environment.
    pub fn choose(option: Option<&str>) -> Result<Self> {
        let variable = variable(MODE_VARIABLE).map(|value| value.to_string_lossy().into_owned());
        let name = option.or(variable.as_deref()).unwrap_or("helper");
        let found = Self::ALL.into_iter().find(|mode| mode.name() == name);
        found.ok_or_else(|| {
            error!("{MODE_VARIABLE} takes {}, not \"{}\"", Self::NAMES.join(", "), escape::shortened(name, 40))
        })
    }

    /// As written after `--ask`.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The replacement that this mode runs in place of one of our helpers.
    pub fn replacement(self, name: &str) -> Option<OsString> {
        variable(name).filter(|_| matches!(self, Self::Helper | Self::Auto))
    }

    /// The program that shows `subject` on this machine, if this mode has one.
    pub(super) fn helper(self, subject: &Subject) -> Option<Command> {
        let (variable, ours) = match subject {
            Subject::Question { .. } => (FORM_HELPER_VARIABLE, "anyevent-mcp-form-elicitation"),
            _ => (PERMISSION_HELPER_VARIABLE, "anyevent-mcp-askpermission"),
        };
        let option = match self {
            Self::Helper | Self::Auto => None,
            Self::Tty => Some("--tty"),
            Self::Yad => Some("--yad"),
            Self::Mcp | Self::Queue | Self::None => return None,
        };
        // A client may start a server by its full path, with a PATH that lacks its directory.
        let beside_us = || Some(env::current_exe().ok()?.with_file_name(ours)).filter(|path| path.is_file());
        let program = self.replacement(variable).or_else(|| beside_us().map(Into::into)).unwrap_or_else(|| ours.into());
        let mut command = Command::new(program);
        command.args(option);
        Some(command)
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
