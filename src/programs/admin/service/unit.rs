//! The text of a systemd user unit. Nothing here does I/O.
//!
//! Invariant: systemd reads every word and value as it was given; nothing in one is a specifier or a variable.

use crate::error::Result;
use crate::text::escape;

/// The first line of every unit of ours, with the version of its form.
pub const MARK: &str = "# Written by `anyevent-mcp service install`, format 1.";

/// What a service runs.
pub struct Unit<'a> {
    pub name: &'a str,
    /// An absolute path.
    pub program: &'a str,
    pub arguments: &'a [&'a str],
    /// An absolute path.
    pub directory: &'a str,
    pub variables: &'a [(&'a str, String)],
}

impl Unit<'_> {
    pub fn text(&self) -> Result<String> {
        let Self { name, program, arguments, directory, variables } = self;
        if program.contains(|c: char| c.is_control() || "\"'\\".contains(c)) {
            bail!(
                "systemd cannot run a path with quotes or backslashes, such as {}; link to it",
                escape::line(program)
            );
        }
        if directory.contains(char::is_control) || directory.ends_with([' ', '\\']) {
            bail!("systemd cannot start in {}; run this command elsewhere", escape::line(directory));
        }
        // The colon turns off the expansion of variables.
        let command: String = arguments.iter().map(|word| format!(" {}", quoted(word))).collect();
        let command = quoted(&format!(":{program}")) + &command;
        let assignment =
            |(name, value): &(&str, String)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
        let (variables, directory) =
            (variables.iter().map(assignment).collect::<String>(), directory.replace('%', "%%"));
        Ok(format!(
            "{MARK}
# Installing again replaces this file. `systemctl --user edit` makes changes that last.

[Unit]
Description=anyevent-mcp service {name}
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={command}
WorkingDirectory={directory}
{variables}Restart=on-failure
RestartSec=5
KillMode=mixed

[Install]
WantedBy=default.target
"
        ))
    }
}

fn quoted(word: &str) -> String {
    let spell = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '%' => "%%".into(),
        _ if c.is_ascii_control() => format!(r"\x{:02x}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", word.chars().map(spell).collect::<String>())
}
