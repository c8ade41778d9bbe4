//! The clients that we know: where each keeps its servers, and how it starts them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::toml;
use crate::ask::Mode;
use crate::config::json::{self, Extra};
use crate::error::Result;
use crate::programs::admin::host;
use crate::text::{escape, names};

/// The syntax of a client's file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// JSON, and what the client is known to read beyond that.
    Json(&'static [Extra]),
    Toml,
}

/// How a server gets the variables of the login.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    /// The client passes on its whole environment.
    Inherited,
    /// It may drop some, but `env` can name one between this text and `}`.
    Referenced(&'static str),
    /// It keeps a few, and those listed in `env_vars`.
    Listed,
    /// It keeps a few, and `env` takes only values.
    Copied,
}

/// Whether a client draws the forms that a server asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Forms {
    Drawn,
    /// Some programs that share its file announce forms and then decline them.
    Sometimes,
    /// It has none, or may answer them by itself.
    Unusable,
}

/// One client.
#[derive(Debug)]
pub struct Client {
    pub name: &'static str,
    pub format: Format,
    /// Whether it was seen to refuse a file that goes beyond that format.
    pub is_strict: bool,
    /// The member that holds the servers by name.
    pub servers: &'static str,
    pub passing: Passing,
    /// Whether an entry names its transport.
    pub has_type: bool,
    /// How to see the new server.
    pub next_step: &'static str,
    forms: Forms,
    /// A variable that names a directory, its default below the home directory, and the file within.
    place: (Option<&'static str>, &'static str, &'static str),
}

pub const ALL: [Client; 6] = [
    Client {
        name: "claude-code",
        format: Format::Json(&[Extra::ByteOrderMark]),
        is_strict: true,
        servers: "mcpServers",
        passing: Passing::Inherited,
        has_type: true,
        next_step: "Restart Claude Code; in a folder that it trusts, `claude mcp list` shows the server.",
        forms: Forms::Sometimes,
        place: (Some("CLAUDE_CONFIG_DIR"), "", ".claude.json"),
    },
    Client {
        name: "claude-desktop",
        format: Format::Json(&[]),
        is_strict: false,
        servers: "mcpServers",
        passing: Passing::Copied,
        has_type: false,
        next_step: "Quit Claude Desktop and start it again.",
        forms: Forms::Unusable,
        place: (Some("XDG_CONFIG_HOME"), ".config", "Claude/claude_desktop_config.json"),
    },
    Client {
        name: "codex",
        format: Format::Toml,
        is_strict: true,
        servers: "mcp_servers",
        passing: Passing::Listed,
        has_type: false,
        next_step: "Restart Codex; /mcp shows the server.",
        forms: Forms::Unusable,
        place: (Some("CODEX_HOME"), ".codex", "config.toml"),
    },
    Client {
        name: "gemini",
        format: Format::Json(&[Extra::Comment]),
        is_strict: true,
        servers: "mcpServers",
        passing: Passing::Referenced("${"),
        has_type: false,
        next_step: "Restart Gemini CLI; in a folder that it trusts, `gemini mcp list` shows the server.",
        forms: Forms::Unusable,
        place: (Some("GEMINI_CLI_HOME"), "", ".gemini/settings.json"),
    },
    Client {
        name: "cursor",
        format: Format::Json(&[]),
        is_strict: false,
        servers: "mcpServers",
        passing: Passing::Referenced("${env:"),
        has_type: true,
        next_step: "Restart Cursor; its MCP settings show the server.",
        forms: Forms::Sometimes,
        place: (None, "", ".cursor/mcp.json"),
    },
    Client {
        name: "vscode",
        format: Format::Json(&[Extra::ByteOrderMark, Extra::Comment, Extra::TrailingComma]),
        is_strict: false,
        servers: "servers",
        passing: Passing::Inherited,
        has_type: true,
        next_step: "In VS Code, the command \"MCP: List Servers\" starts the server.",
        forms: Forms::Drawn,
        place: (Some("XDG_CONFIG_HOME"), ".config", "Code/User/mcp.json"),
    },
];

impl Client {
    pub fn named(name: &str) -> Result<&'static Self> {
        ALL.iter().find(|client| client.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let hint = names::suggest(name, ALL.iter().map(|client| client.name));
            error!("unknown client {}; {hint}", escape::shortened(name, 40))
        })
    }

    /// The file that holds the user's servers for all projects.
    pub fn file(&self, home: &Path) -> PathBuf {
        let (variable, default, file) = self.place;
        let moved = variable.and_then(host::variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
        moved.unwrap_or_else(|| home.join(default)).join(file)
    }

    /// The way of asking that reaches the owner most surely.
    pub fn ask_mode(&self) -> Mode {
        match self.forms {
            Forms::Drawn => Mode::Auto,
            Forms::Sometimes if host::check_windows().is_err() => Mode::Auto,
            Forms::Sometimes | Forms::Unusable => Mode::Helper,
        }
    }

    /// Whether it starts servers with only a few of its variables.
    pub fn strips_variables(&self) -> bool {
        matches!(self.passing, Passing::Listed | Passing::Copied)
    }

    /// Whether it would take a part of `text` for a variable.
    pub fn expands(&self, text: &str) -> bool {
        let is_bare_name = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let has_bare_name = self.name == "gemini" && text.split('$').skip(1).any(is_bare_name);
        !self.strips_variables() && (text.contains("${") || has_bare_name)
    }

    /// The value at `path` in the text of its file, or null.
    pub fn get(&self, text: &str, file: &Path, path: &[&str]) -> Result<Value> {
        match self.format {
            Format::Json(_) => json::Document::parse(text, file)?.get(path),
            Format::Toml => toml::get(text, file, path),
        }
    }

    /// That text with `value` at `path`, and all else as it was.
    pub fn set(&self, text: &str, file: &Path, path: &[&str], value: &Value) -> Result<String> {
        match self.format {
            Format::Json(_) => json::Document::parse(text, file)?.with(path, value),
            Format::Toml => toml::set(text, file, path, value),
        }
    }

    /// A warning if the text holds something beyond JSON that the client is not known to read.
    pub fn doubt_about(&self, text: &str, file: &Path) -> Option<String> {
        let Format::Json(known) = self.format else { return None };
        let document = json::Document::parse(text, file).ok()?;
        let (extra, line) = document.extras().find(|(extra, _)| !known.contains(extra))?;
        let verb = if self.is_strict { "refuses" } else { "may refuse" };
        Some(format!("{}:{line}: {} {verb} a file with {extra}; remove it", file.display(), self.name))
    }
}
