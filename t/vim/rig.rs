//! A server on a free port, alone or with one editor.

use super::editor::Editor;
use crate::support::{Home, Reply, Session, Value, json, wait_for};

pub const TOKEN: &str = "a-token-for-tests-only";
pub const ALLOW_ALL: &[&str] = &["--auto-allow", "*"];
pub const FIVE_LINES: &str = "one\ntwo\nthree\nfour\nfive\n";

/// Starts mcp-vim, patient enough for a loaded machine unless `options` say otherwise. Returns its port too.
pub fn serve(home: &Home, options: &[&str]) -> (Session, u16) {
    let usual = ["--stdio", "--token", TOKEN, "-s", "peer_timeout=90", "-s", "bind=127.0.0.1:0"];
    let server = home.spawn("mcp-vim", &[&usual, options].concat());
    let port = port_of(&server);
    (server, port)
}

/// The port that a server has logged.
pub fn port_of(server: &Session) -> u16 {
    wait_for("the port", || server.stderr().split_once("listening on 127.0.0.1:")?.1.split_once(' ')?.0.parse().ok())
}

pub fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}/{TOKEN}/")
}

/// An editor named `ed`, whose buffer 1 is `a.txt` with [`FIVE_LINES`].
pub struct Rig {
    pub editor: Editor,
    pub server: Session,
    pub port: u16,
    pub home: Home,
}

impl Rig {
    pub fn new(program: &str) -> Self {
        Self::with(Home::create(), program, ALLOW_ALL)
    }

    pub fn with(home: Home, program: &str, options: &[&str]) -> Self {
        home.write("project/a.txt", FIVE_LINES);
        let editor = Editor::start(&home, program, &["a.txt"]);
        let (server, port) = serve(&home, options);
        editor.connect(&url(port), "ed");
        Self { editor, server, port, home }
    }

    /// Calls a tool on the editor.
    #[track_caller]
    pub fn call(&mut self, tool: &str, mut arguments: Value) -> Reply {
        arguments["target"] = "ed".into();
        self.server.call(tool, arguments)
    }

    /// Calls a tool on a buffer, with its current changedtick.
    #[track_caller]
    pub fn edit(&mut self, tool: &str, buffer: u64, mut arguments: Value) -> Reply {
        (arguments["buffer"], arguments["expected_changedtick"]) = (buffer.into(), self.tick(buffer));
        self.call(tool, arguments)
    }

    #[track_caller]
    pub fn patch(&mut self, buffer: u64, diff: &str) -> Reply {
        self.edit("apply-diff", buffer, json!({"diff": diff}))
    }

    /// Writes a file, and returns the buffer that `open` gives it.
    #[track_caller]
    pub fn open(&mut self, name: &str, content: impl AsRef<[u8]>) -> u64 {
        self.home.write(format!("project/{name}"), content);
        self.call("open", json!({"path": name})).object()["buffer"].as_u64().unwrap()
    }

    pub fn tick(&self, buffer: u64) -> Value {
        self.editor.eval(&format!("getbufvar({buffer}, 'changedtick')"))
    }

    /// A buffer's lines, joined by spaces.
    pub fn lines(&self, buffer: u64) -> Value {
        self.editor.eval(&format!("join(getbufline({buffer}, 1, '$'))"))
    }

    /// All that tells where the user is, and that no edit may change.
    pub fn focus(&self) -> Value {
        self.editor.eval(
            "[win_getid(), winnr('#'), winlayout(), tabpagenr(), bufnr('%'), bufnr('#'), getline('.'), col('.'), \
             mode(), v:hlsearch, @/, @\", getjumplist()[1], &ignorecase, &gdefault, &shortmess, &eventignore]",
        )
    }
}
