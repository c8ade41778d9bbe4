//! `console`: one web page on loopback, on which the owner sees and decides everything.
//!
//! Invariant: a login link goes to the controlling terminal and nowhere else, unless the owner has set `approve_yes`.
//! We put it in no command line, file or request line, and so start no browser.

mod api;
mod gate;
mod page;
mod serve;

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::owner::answer::{check_unattended, needs_terminal};
use crate::config::Dirs;
use crate::config::options::{Args, Command, Opt};
use crate::error::{Context, Result};
use crate::sys::{terminal, threads};
use gate::{Gate, LINK_MINUTES};

pub const COMMANDS: &[Command] = &[Command {
    name: "console",
    operands: "",
    help: "Serve a web page on loopback with the pending requests, the audit trail, changes, rules and users. It \
        shows a one-time login link on the terminal, and takes the code that the page then shows.",
    options: &[
        Opt::value("port", "PORT", "Listen on this port. Default: a free one, which is safer."),
        Opt::flag(
            "print-link",
            "Write links to standard output, and ask for no code. Needs approve_yes = true in [global].",
        ),
    ],
    run,
}];

/// How long to leave the terminal alone while another job has it.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(500);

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
    let gate = Gate::new(port, terminal.is_some());
    let console = Arc::new(Console { dirs: Dirs::from_env()?, gate, port, terminal });
    console.say("The console runs until you press Ctrl-C. Press Enter for a new link.");
    console.show_link();
    let keyboard = Arc::clone(&console);
    threads::spawn("keyboard", move || keyboard.read_lines()).context(|| "cannot start")?;
    serve::forever(&console, &listener)
}

impl Console {
    fn show_link(&self) {
        let link = format!("http://127.0.0.1:{}/#login={}", self.port, self.gate.new_link());
        self.say(&format!("Open this link in a browser. It works once, within {LINK_MINUTES} minutes:\n\n  {link}\n"));
    }

    fn announce_visitor(&self) {
        let next = if self.terminal.is_some() { " Type the code that your browser shows, then Enter." } else { "" };
        self.say(&format!("The link was opened.{next}"));
    }

    /// An empty line asks for a new link, and any other is a browser's code.
    fn read_lines(&self) {
        let Some(terminal) = &self.terminal else {
            return io::stdin().lines().map_while(io::Result::ok).for_each(|_| self.show_link());
        };
        loop {
            // The terminal hands over a line at a time, and cuts it to this size.
            let mut line = [0; 4096];
            match terminal::wait_for_line(terminal).ok().and_then(|()| (&*terminal).read(&mut line).ok()) {
                None => thread::sleep(BACKGROUND_PAUSE),
                Some(length) => match line[..length].trim_ascii() {
                    b"" => self.show_link(),
                    code if self.gate.confirm(code) => self.say("Signed in."),
                    _ => self.say("No browser shows that code. Type it again, or just Enter for a new link."),
                },
            }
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
