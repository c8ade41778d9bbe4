//! mcp-fs: files, commands and version control, inside a sandbox.
//!
//! Invariant: this process decides and records; only sandboxed processes touch a workdir's files.

mod changes;
mod commands;
mod encoding;
mod file_tools;
mod overview;
mod remote;

use std::env;
use std::ops::Deref;
use std::process::ExitCode;

use crate::config::keys;
use crate::config::options::{Opt, Program};
use crate::error::{Context, Result};
use crate::policy::vocabulary::FS;
use crate::protocol::RpcError;
use crate::server::tool::{Definition, Value};
use crate::server::workdirs::{self, Places, Shared, new_sandbox, requests};
use crate::server::{App, Call, Service, Start, Startup};
use crate::{files, sandbox};

const PROGRAM: Program = Program {
    name: "mcp-fs",
    summary: "MCP server for files, commands and version control, in a sandbox",
    usage: &[
        "[OPTION]... WORKDIR...",
        "[OPTION]... --host HOST WORKDIR...",
        "[OPTION]... --exec-cmd GRANTS -- COMMAND [ARGUMENT]...",
    ],
    description: "Lets a language model read, search and change the files in each WORKDIR, and run commands there.\n\n\
                  Every call is checked against the rules in rules/fs-NAME.ini in the configuration directory, and \
                  the owner is asked where no rule decides. An allowed call runs inside bubblewrap, which holds only \
                  what the call was granted. Each decision goes to the audit trail.",
    options: &[
        workdirs::OPTIONS,
        remote::OPTIONS,
        &[Opt::value(
            "exec-cmd",
            "GRANTS",
            "Run COMMAND with these grants, separated by commas, and no rules. The current directory is the workdir.",
        )],
    ],
    settings: &[keys::SANDBOX, keys::COMMANDS, keys::CHANGES],
    environment: &[("SSH_AUTH_SOCK", "The socket that the grant ssh-agent opens.")],
    ..Program::EMPTY
};

const SHORT_INSTRUCTIONS: &str = "Files and commands in the owner's workdirs, inside a sandbox. Locate with find and \
    grep, read code with read-lines, change it with file-edit, build and test with exec. A denial is the owner's \
    decision: report it, and do not work around it.";

const FULL_INSTRUCTIONS: &str = "Call workdirs first. With several workdirs, pass an ID as workdir; relative paths \
    start there. Each call needs the owner's permission, from a rule or a prompt that shows your reason. exec can only \
    read the workdir unless sandbox_grants asks for more: ask for the least that will do. A cut result says how to get \
    the rest. Hidden files, such as credentials, stay closed under every grant. change-op undoes the change that a \
    file tool returns. exec with stage writes to a copy: see its diff with changes, then apply or discard it.";

/// The state of the server.
struct Fs {
    places: Places,
    changes: changes::Changes,
    jobs: commands::Jobs,
}

/// Runs the program, or the part of it that was started inside a sandbox.
pub fn main() -> ExitCode {
    if let Some(status) = sandbox::enter_if_inner(files::serve) {
        return status;
    }
    crate::sys::memory::keep_no_large_blocks();
    let mut app = App {
        vocabulary: &FS,
        short_instructions: SHORT_INSTRUCTIONS,
        full_instructions: FULL_INSTRUCTIONS,
        ..App::new(PROGRAM)
    };
    app.tools.add::<overview::Overview>().share::<Shared>();
    file_tools::add(&mut app.tools);
    commands::add(&mut app.tools);
    changes::add(&mut app.tools);
    if env::args_os().nth(1).is_some_and(|first| first == remote::far_end::ENTRY) {
        return remote::far_end::main(&app);
    }
    app.main(|startup| match (remote::start(startup)?, startup.args.value("exec-cmd")) {
        (Some(relay), _) => Ok(relay),
        (None, Some(grants)) => exec_cmd(startup, grants).map(Start::Exit),
        (None, None) => Fs::new(startup, Places::new(startup)?).map(Start::Serve),
    })
}

fn exec_cmd(startup: &Startup, grants: &str) -> Result<ExitCode> {
    let grants = FS.parse_grants(grants).context(|| "--exec-cmd")?;
    requests::refuse_writing(startup.args.has("read-only"), &grants)?;
    let command = [&startup.args.operands[..], &startup.args.rest].concat();
    if command.is_empty() {
        bail!("--exec-cmd needs a command after --");
    }
    let workdir = workdirs::open(&workdirs::logical_path(".", &startup.dirs.home)?)?;
    commands::exec_cmd(&new_sandbox(startup, vec![workdir.clone()])?, &grants, &workdir, command)
}

impl Fs {
    fn new(startup: &Startup, places: Places) -> Result<Self> {
        Ok(Self { changes: changes::Changes::new(startup, &places)?, places, jobs: commands::Jobs::new(startup)? })
    }
}

impl Deref for Fs {
    type Target = Places;

    fn deref(&self) -> &Places {
        &self.places
    }
}

fn is_offered(tool: &Definition, is_read_only: bool, is_isolated: bool) -> bool {
    // Only a sandbox can keep a command from writing.
    !is_read_only || tool.hints.read_only || (matches!(tool.name, "exec" | "job") && is_isolated)
}

impl Service for Fs {
    fn offers(&self, tool: &Definition) -> bool {
        is_offered(tool, self.read_only, self.sandbox.is_isolated())
    }

    fn warm_up(&self) {
        self.changes.store();
        self.places.warm_up();
    }

    fn capabilities(&self, call: &Call) -> Value {
        commands::busy::capabilities(call)
    }

    fn answer(&self, call: &Call) -> Option<Result<String, RpcError>> {
        commands::busy::answer(call, &|| self.jobs.is_busy())
    }

    fn stopping(&self) {
        self.jobs.stop_all();
    }
}
