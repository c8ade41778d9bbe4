//! A real editor with our plugin, on a terminal of its own. Tests type into it, and ask it questions by a way
//! that bypasses the plugin.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Child;
use std::thread;

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};

use crate::support::{Home, Process, Value, repository, wait_for};

/// Evaluates the expression in the file `question`, without touching the mode, the cursor or the command line.
const VIMRC: &str = r"
set nocompatible encoding=utf-8 nomore shortmess+=I ttimeout ttimeoutlen=5 directory=. cmdheight=5
let s:folder = expand('<sfile>:p:h')
function! s:answer(timer) abort
  if filereadable(s:folder . '/question')
    let l:question = join(readfile(s:folder . '/question'))
    call delete(s:folder . '/question')
    try
      let l:answer = [eval(l:question)]
    catch
      let l:answer = v:exception
    endtry
    call writefile([json_encode(l:answer)], s:folder . '/draft')
    call rename(s:folder . '/draft', s:folder . '/answer')
  endif
endfunction
call timer_start(10, function('s:answer'), {'repeat': -1})
";

/// Killed on drop.
pub struct Editor {
    child: Child,
    keyboard: File,
    folder: PathBuf,
}

impl Editor {
    /// Starts `vim` or `nvim` in `project`.
    pub fn start(home: &Home, program: &str, args: &[&str]) -> Self {
        let folder = tempfile::tempdir_in(home.outside()).unwrap().keep();
        let plugin = repository().join("vim");
        fs::write(folder.join("vimrc"), format!("{VIMRC}set runtimepath={},$VIMRUNTIME packpath=\n", plugin.display()))
            .unwrap();
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let mut options = File::options();
        options.read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits());
        let terminal = || options.open(ptsname_r(&master).unwrap()).unwrap();
        let mut command = home.command(program, &["-i", "NONE", "-u", folder.join("vimrc").to_str().unwrap()]);
        command.args(args).current_dir(home.path("project")).env("TERM", "vt100").env("TMPDIR", &folder);
        let child = command.stdin(terminal()).stdout(terminal()).stderr(terminal()).spawn().unwrap();
        let keyboard = File::from(OwnedFd::from(master));
        let mut screen = keyboard.try_clone().unwrap();
        thread::spawn(move || io::copy(&mut screen, &mut io::sink()));
        Self { child, keyboard, folder }
    }

    /// The value of a Vim expression.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let [draft, question, answer] = ["next", "question", "answer"].map(|name| self.folder.join(name));
        fs::write(&draft, expression).and_then(|()| fs::rename(draft, question)).unwrap();
        let text = wait_for(&format!("the value of {expression}"), || fs::read_to_string(&answer).ok());
        fs::remove_file(answer).unwrap();
        match serde_json::from_str(&text).unwrap() {
            Value::Array(mut value) => value.remove(0),
            exception => panic!("{expression}: {exception}"),
        }
    }

    /// Runs an Ex command, and returns its messages.
    #[track_caller]
    pub fn run(&self, command: &str) -> String {
        self.eval(&format!("execute('{}')", command.replace('\'', "''"))).as_str().unwrap().trim().into()
    }

    /// Waits until an expression is true.
    #[track_caller]
    pub fn wait_until(&self, expression: &str) {
        wait_for(expression, || (self.eval(expression) == 1).then_some(()));
    }

    /// Waits until `:McpStatus` says `part`, and returns all that it says.
    #[track_caller]
    pub fn wait_for_status(&self, part: &str) -> String {
        wait_for(&format!("the status {part:?}"), || Some(self.run("McpStatus")).filter(|it| it.contains(part)))
    }

    /// Connects to the server at `url`, and waits for its welcome.
    #[track_caller]
    pub fn connect(&self, url: &str, name: &str) {
        self.run(&format!("Mcp {url}{name}"));
        self.wait_for_status(": connected");
    }

    /// Types `keys`, without waiting for their effect.
    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Types `keys`, which must end in Normal mode, and waits for their effect.
    #[track_caller]
    pub fn type_keys(&self, keys: &str) {
        self.run("let g:typed = 0");
        self.press(&format!("{keys}:let g:typed = 1\r"));
        self.wait_until("g:typed");
    }

    pub fn process(&self) -> Process {
        Process::with_id(self.child.id()).expect("the editor has ended")
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
