//! `console`: one web page on loopback, on which the owner sees and decides everything.
//!
//! Invariant: a login link goes to the controlling terminal and nowhere else, unless the owner has set `approve_yes`.
//! It is never in a command line, a file or a request line, so no browser is started for it.

mod api;
mod gate;
mod page;
mod serve;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use super::owner::answer::{check_unattended, needs_terminal};
use crate::config::Dirs;
use crate::config::options::{Args, Command, Opt};
use crate::error::{Context, Result};
use crate::sys::terminal;
use gate::{Gate, LINK_MINUTES};

pub const COMMANDS: &[Command] = &[Command {
    name: "console",
    operands: "",
    help: "Serve a web page on loopback with the pending requests, the audit trail, changes, rules and users. It \
        shows a one-time login link on the terminal; Enter shows another.",
    options: &[
        Opt::value("port", "PORT", "Listen on this port. Default: a free one, which is safer."),
        Opt::flag("print-link", "Write links to standard output. Needs approve_yes = true in [global]."),
    ],
    run,
}];

/// What all connections share.
struct Console {
    dirs: Dirs,
    gate: Gate,
    port: u16,
    /// Without one, standard input and output stand in.
    terminal: Option<File>,
}

fn run(args: &Args) -> Result<ExitCode> {
    let [] = args.exactly()?;
    if ["config", "program", "instance"].iter().any(|option| args.has(option)) {
        bail!("the console shows all of global.ini; leave out --config, --program and --instance");
    }
    let port = args.value("port").map_or(Ok(0), str::parse).context(|| "--port takes a number from 0 to 65535")?;
    let terminal = match args.has("print-link") {
        true => check_unattended("--print-link").map(|()| None)?,
        false => Some(terminal::open().map_err(needs_terminal)?),
    };
    // Other processes of this user could otherwise read the keys from our memory, or from a core dump.
    nix::sys::prctl::set_dumpable(false).context(|| "cannot protect this process")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .map_err(|cause| error!("cannot listen on 127.0.0.1:{port}: {cause}; leave out --port, or give another"))?;
    let port = listener.local_addr().context(|| "cannot find the port")?.port();
    let console = Arc::new(Console { dirs: Dirs::from_env()?, gate: Gate::new(port), port, terminal });
    console.say("The console runs until you press Ctrl-C. Press Enter for a new link.");
    console.show_link();
    let keyboard = Arc::clone(&console);
    thread::Builder::new().name("keyboard".into()).spawn(move || keyboard.renew_links()).context(|| "cannot start")?;
    serve::forever(&console, &listener)
}

impl Console {
    fn show_link(&self) {
        let link = format!("http://127.0.0.1:{}/#login={}", self.port, self.gate.new_link());
        self.say(&format!("Open this link in a browser. It works once, within {LINK_MINUTES} minutes:\n\n  {link}\n"));
    }

    /// Shows a new link for each line, until the input ends or the terminal is no longer ours.
    fn renew_links(&self) {
        let mut input: Box<dyn BufRead> = match &self.terminal {
            Some(terminal) => Box::new(BufReader::new(terminal)),
            None => Box::new(io::stdin().lock()),
        };
        while self.terminal.as_ref().is_none_or(|terminal| terminal::wait_for_line(terminal).is_ok())
            && input.skip_until(b'\n').is_ok_and(|bytes| bytes > 0)
        {
            self.show_link();
        }
    }

    /// Tells the owner. Pages that are signed in go on working if that fails.
    fn say(&self, line: &str) {
        let _ = match self.terminal.as_ref() {
            Some(mut terminal) => writeln!(terminal, "{line}"),
            None => writeln!(io::stdout(), "{line}"),
        };
    }
}
