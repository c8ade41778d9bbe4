//! Stands in for a person: at a helper script, a tmux terminal or an X display, each private to one test.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::open;
use crate::support::{Home, Process, Run, Session, Value, json, wait_for, wait_until};

/// A helper program that shows each request to the test and waits for its answer.
pub struct Script<'a> {
    home: &'a Home,
    path: String,
    taken: usize,
}

/// One run of a [`Script`].
pub struct Asked {
    pub request: Value,
    pub process: Process,
    answer: std::path::PathBuf,
}

impl<'a> Script<'a> {
    pub fn new(home: &'a Home) -> Self {
        home.mkdir("asked");
        let text =
            "#!/bin/sh -e\ncd \"$HOME/asked\"\nmkfifo $$.answer\ncat >$$.json\necho $$ >>order\nexec cat $$.answer\n";
        Self { home, path: home.script("helper", text), taken: 0 }
    }

    /// Starts a server that uses it for prompts and forms.
    pub fn serve(&self, mut command: Command) -> Session {
        command.env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", &self.path);
        open(command.env("PERL_ANYEVENT_MCP_ELICITATION_HELPER", &self.path))
    }

    pub fn runs(&self) -> Vec<String> {
        fs::read_to_string(self.home.path("asked/order")).unwrap_or_default().lines().map(Into::into).collect()
    }

    #[track_caller]
    pub fn next(&mut self) -> Asked {
        let id = wait_for("a prompt", || self.runs().get(self.taken).cloned());
        self.taken += 1;
        Asked {
            request: serde_json::from_str(&self.home.read(format!("asked/{id}.json"))).unwrap(),
            process: wait_for("the helper", || Process::with_id(id.parse().unwrap())),
            answer: self.home.path(format!("asked/{id}.answer")),
        }
    }
}

impl Asked {
    #[track_caller]
    pub fn answer(&self, answer: Value) {
        let mut write = Command::new("sh");
        write.args(["-c", "cat >\"$0\""]).arg(&self.answer).run_with_input(answer.to_string()).assert_success();
    }

    pub fn allow_once(&self) {
        self.answer(json!({"decision": "allow-once", "sandbox_grants": self.request["sandbox_grants"]}));
    }

    /// The answer that saves an allowance with the first scope of each dimension.
    pub fn always(&self) -> Value {
        let grants = &self.request["sandbox_grants"];
        let names: Vec<_> = grants.as_array().unwrap().iter().map(|grant| grant.as_str().unwrap()).collect();
        let mut rule = json!({"action": self.request["action_matcher"], "sandbox-grants": names.join(",")});
        for (name, dimension) in self.request["dimensions"].as_object().unwrap() {
            rule[format!("match.{name}")] = dimension["choices"][0]["match"].clone();
        }
        json!({"decision": "allow-always", "sandbox_grants": grants, "rule": rule})
    }
}

/// A tmux server with one pane.
pub struct Pane<'a> {
    home: &'a Home,
    seen: usize,
}

impl<'a> Pane<'a> {
    /// Runs a shell script in the pane, which then prints `exit STATUS` and stays.
    pub fn run(home: &'a Home, script: &str) -> Self {
        let pane = Self { home, seen: 0 };
        let script = format!("unset PERL_ANYEVENT_MCP_PERMISSION_ASK; {script}; echo \"exit $?\"; exec cat");
        pane.tmux(&["-f", "/dev/null", "-u", "new-session", "-d", "-x", "120", "-y", "40", "sh", "-c", &script]);
        pane
    }

    /// Runs a script whose server, wherever it says `SERVE`, talks to the returned session.
    pub fn serve(home: &'a Home, script: &str) -> (Self, Session) {
        home.run("mkfifo", &["to-server", "from-server"]).assert_success();
        let pane = Self::run(home, &script.replace("SERVE", "--stdio --quiet <to-server >from-server"));
        (pane, open(&mut home.command("sh", &["-c", "cat from-server & exec cat >to-server"])))
    }

    /// All that was ever shown.
    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    /// Waits for `part` after what was last expected, and returns the text in between.
    #[track_caller]
    pub fn expect(&mut self, part: &str) -> String {
        let (text, end) = wait_for(&format!("{part:?} on the terminal"), || {
            let text = self.text();
            let end = self.seen + text.get(self.seen..)?.find(part)? + part.len();
            Some((text, end))
        });
        text[std::mem::replace(&mut self.seen, end)..end].into()
    }

    /// Waits for `prompt`, then types a line. Returns what was shown before.
    #[track_caller]
    pub fn reply(&mut self, prompt: &str, line: &str) -> String {
        let shown = self.expect(prompt);
        self.type_line(line);
        shown
    }

    pub fn type_line(&self, line: &str) {
        self.tmux(&["send-keys", "-l", "--", &format!("{line}\r")]);
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    fn tmux(&self, args: &[&str]) -> String {
        let finished = self.home.command("tmux", &["-S", "tmux.socket"]).args(args).run();
        finished.assert_success().stdout.clone()
    }
}

impl Drop for Pane<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- the terminal\n{}",
                self.home.run("tmux", &["-S", "tmux.socket", "capture-pane", "-p"]).stdout
            );
        }
        self.home.run("tmux", &["-S", "tmux.socket", "kill-server"]);
    }
}

/// An X server without a screen.
pub struct Display {
    server: Child,
    name: String,
    seen: Vec<u32>,
}

/// A YAD window that has the keyboard.
pub struct Window {
    pub process: Process,
    display: String,
    id: String,
}

impl Display {
    pub fn start() -> Self {
        let mut command = Command::new("Xvfb");
        command.args(["-displayfd", "1", "-screen", "0", "1280x900x24", "-nolisten", "tcp", "-noreset"]);
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let number = BufReader::new(server.stdout.take().unwrap()).lines().next().expect("Xvfb did not start").unwrap();
        Self { server, name: format!(":{number}"), seen: Vec::new() }
    }

    /// Lets `command` use this display, with no locale, as some clients start servers.
    pub fn attach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("DISPLAY", &self.name).env("NO_AT_BRIDGE", "1").env_remove("LANG")
    }

    /// Waits for a new window with this title below `parent`.
    #[track_caller]
    pub fn window(&mut self, parent: &Process, title: &str) -> Window {
        let option = format!("--title={title}");
        let is_new = |process: &Process| process.argv.contains(&option) && !self.seen.contains(&process.id);
        let (process, id) = wait_for(&format!("the window {title}"), || {
            let process = parent.descendants().into_iter().find(is_new)?;
            let found = xdotool(
                &self.name,
                &["search", "--all", "--onlyvisible", "--pid", &process.id.to_string(), "--name", "."],
            );
            Some((process, found.lines().next()?.to_owned()))
        });
        self.seen.push(process.id);
        let window = Window { process, display: self.name.clone(), id };
        window.focus();
        window
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some(server) = Process::with_id(self.server.id()) {
            server.signal(nix::sys::signal::Signal::SIGTERM);
        }
        self.server.wait().ok();
    }
}

impl Window {
    pub fn focus(&self) {
        wait_until("the keyboard focus", || {
            xdotool(&self.display, &["windowraise", &self.id, "windowfocus", &self.id]);
            xdotool(&self.display, &["getwindowfocus"]).trim() == self.id
        });
    }

    /// What YAD was told to show, apart from the values of fields.
    pub fn text(&self) -> String {
        self.process.argv.join("\n")
    }

    /// Presses keys that are separated by blanks, such as `Tab alt+s`.
    pub fn press(&self, keys: &str) {
        xdotool(&self.display, &["key"].into_iter().chain(keys.split_whitespace()).collect::<Vec<_>>());
    }

    pub fn type_text(&self, text: &str) {
        xdotool(&self.display, &["type", "--", text]);
    }
}

fn xdotool(display: &str, args: &[&str]) -> String {
    Command::new("xdotool").args(args).env("DISPLAY", display).run().stdout
}
