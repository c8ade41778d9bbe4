//! The table of every key that global.ini may hold.

use super::Layer::{self, Client, Global, Instance, Program};

/// A setting, or a family of them.
#[derive(Debug, Clone, Copy)]
pub struct Key {
    /// A family is written with a placeholder after a dot, as in `mount.LABEL`.
    pub name: &'static str,
    /// The kinds of section that may hold it.
    pub layers: &'static [Layer],
    /// One or two sentences for the manual.
    pub help: &'static str,
    /// Quotes or a trailing comment in the file can only be a slip, and nothing else would notice it at start-up.
    pub(super) is_bare: bool,
}

impl Key {
    /// A key of the `[program]` and `[instance]` sections.
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, layers: &[Program, Instance], help, is_bare: false }
    }

    const fn within(self, layers: &'static [Layer]) -> Self {
        Self { layers, ..self }
    }

    const fn bare(self) -> Self {
        Self { is_bare: true, ..self }
    }

    /// The spelling under which `typed` is stored, if it names this key. Only a label keeps its letter case.
    pub(super) fn canonical(&self, typed: &str) -> Option<String> {
        match (self.name.split_once('.'), typed.split_once('.')) {
            (Some((family, _)), Some((start, label))) if family.eq_ignore_ascii_case(start) && !label.is_empty() => {
                Some(format!("{family}.{label}"))
            }
            (None, None) if self.name.eq_ignore_ascii_case(typed) => Some(self.name.into()),
            _ => None,
        }
    }
}

const ANYWHERE: &[Layer] = &[Global, Program, Instance];

/// Read by every server.
pub const SERVER: &[Key] = &[
    Key::new("custom_instructions", "What this instance is for. The model reads it before all other instructions."),
    Key::new(
        "auto-rule.SUFFIX",
        "allow or deny, then TOOL[,ACTION[,GRANT]]. These rules are tried in the order of their keys.",
    ),
    Key::new("max_result_bytes", "The size of a result, unless the call passes max_bytes. Default 48000.")
        .within(ANYWHERE),
    Key::new("call_wait", "Seconds that a call waits for a person. Default 50.").within(ANYWHERE),
    Key::new("audit", "false turns the audit trail off.").within(ANYWHERE),
    Key::new("audit_rotate_bytes", "The size at which the audit trail starts a new file. Default 32 MiB.")
        .within(&[Global]),
    Key::new(
        "approve_yes",
        "true lets `anyevent-mcp approve --yes` and `console --print-link` work without a terminal.",
    )
    .within(&[Global]),
];

/// Read by servers that listen for HTTP.
pub const LISTENER: &[Key] = &[
    Key::new("secret", "128 hexadecimal digits from which tokens and ports derive.").within(&[Global]),
    Key::new("user.USER", "The user's generation: positive if enabled, negative if revoked.").within(ANYWHERE),
    Key::new("connect_user", "Whose token editors, tabs and reverse servers present. Default: default.")
        .within(ANYWHERE),
    Key::new("bind", "The address to listen on. Default: 127.0.0.1 and a port derived from the secret."),
    Key::new("tokens", "Tokens, separated by commas, that replace all managed users."),
    Key::new("path", "The endpoint's path. Default /."),
    Key::new("url_host", "The host in printed URLs.").bare(),
    Key::new("url_scheme", "The scheme in printed URLs."),
    Key::new("tls_cert", "A PEM file with the certificate chain, and perhaps the key."),
    Key::new("tls_key", "A PEM file with the key, and perhaps the certificate chain."),
    Key::new("hosts", "Further names that the Host header may give, separated by commas.").bare(),
    Key::new("origins", "Further browser origins that may call, separated by commas.").bare(),
    Key::new("plaintext", "any accepts unencrypted connections from other machines although TLS is configured."),
    Key::new("max_connections", "How many connections may be open at once. Default 1000."),
];

/// Read by programs that start a sandbox.
pub const SANDBOX: &[Key] = &[
    Key::new(
        "mount.LABEL",
        "ro:PATH, rw:PATH or dev:PATH. Every sandbox sees this path, without a grant. It must exist, and may start with ~/.",
    ),
    Key::new("mount-try.LABEL", "The same, but skipped while the path is missing.").bare(),
    Key::new("cache.LABEL", "A path at which commands find a writable directory of their own that lasts.").bare(),
    Key::new("env.LABEL", "NAME=VALUE sets a variable in the sandbox; NAME passes on the server's value."),
    Key::new("prepend-path", "Directories, separated by colons, to search for commands first.").bare(),
    Key::new("executable.NAME", "The program to run for git, hg, svn or cvs.").bare(),
    Key::new("hide.LABEL", "A glob for files that no tool may see. An empty value cancels a default.").bare(),
];

/// Read by the change store, which all servers share.
pub const CHANGES: &[Key] = &[
    Key::new("undo_days", "How many days changes are kept, staged ones included. Default 7.").within(&[Global]),
    Key::new("undo_bytes", "How much all changes may take; the oldest go first. 0 turns undo off. Default 1 GiB.")
        .within(&[Global]),
    Key::new("undo_change_bytes", "How much one change may take and still be kept. Default 256 MiB.").within(&[Global]),
    Key::new("staged_bytes", "No command is staged while staged changes hold more than this. Default 10 GiB.")
        .within(&[Global]),
];

/// Read by whatever runs commands.
pub const COMMANDS: &[Key] = &[
    Key::new(
        "limit.NAME",
        "What one command may use, or none. limit.memory: a size such as 8G, by default three quarters of the \
         machine's. limit.processes: 8192 by default, threads included. limit.tmp: the size of /tmp and of each other \
         private directory, by default a quarter of the machine's memory. limit.stage: what a staged command may \
         write, by default 10G or half of the free space.",
    ),
    Key::new("max_jobs", "How many jobs one user may have running. Default 16."),
];

/// Read by mcp-context.
pub const CONTEXT: &[Key] = &[
    Key::new(
        "todo_path",
        "The to-do file, from the workdir. Default: the first of docs/Project/TODO.yaml, docs/todo.yaml and \
         TODO.yaml that exists, or else the first.",
    )
    .bare(),
    Key::new("github_repo", "[HOST/]OWNER/NAME, for a server with one workdir. Default: from its Git remotes.").bare(),
    Key::new(
        "embeddings_url",
        "An OpenAI-style endpoint, such as http://localhost:11434/v1. It is sent all indexed text and each query.",
    )
    .bare(),
    Key::new("embeddings_model", "The model that this endpoint is to use.").bare(),
    Key::new("embeddings_key", "The bearer token for this endpoint, if it needs one.").bare(),
];

/// Read by mcp-vim and mcp-webbrowser.
pub const PEERS: &[Key] = &[
    Key::new("peer_timeout", "Seconds that an editor or a tab has to answer a call. Default 15."),
    Key::new(
        "peer_heartbeat",
        "Seconds of silence after which an editor or a tab is pinged. Three unanswered pings drop it. Default 15.",
    ),
];

/// Read by mcp-http.
pub const HTTP: &[Key] = &[
    Key::new(
        "header.LABEL",
        "ORIGIN NAME: VALUE. Every request to that origin gets this header, which the model never sees.",
    ),
    Key::new("max_kept_bytes", "How much of one response is kept for paging. Default 8 MiB."),
    Key::new("max_download_bytes", "How much of one response a filter may read, after decompression. Default 4 GiB."),
];

/// Read by clients, from `[client NAME]`.
pub const CLIENT: &[Key] = &[
    Key::new("url", "The server's URL.").bare().within(&[Client]),
    Key::new("bearer", "The token to present.").bare().within(&[Client]),
    Key::new("timeout", "Seconds to wait for an answer.").within(&[Client]),
];

/// The keys of all our programs. An `[instance]` section is shared, so each program accepts them all.
pub(super) const ALL: &[&[Key]] = &[SERVER, LISTENER, SANDBOX, HTTP, CLIENT, CHANGES, COMMANDS, CONTEXT, PEERS];
