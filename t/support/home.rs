//! A scratch home directory, and the way to start programs in it.
//!
//! Invariant: a program started here inherits no variable of the test run, and prompts nobody.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;

use super::machine::Machine;
use super::places::{programs_dir, scratch_dir};
use super::sshd::{EVERYTHING_REMOTE, Sshd};
use super::{Finished, Revision, Run, SYSTEM_PATH, Session, Snapshot, Value, built_program, is_root};

const NOBODY: u32 = 65534;

/// A `HOME` that holds an empty workdir `project`, removed on drop. Relative paths start at `HOME`.
pub struct Home {
    sshd: OnceLock<Sshd>,
    machine: Option<Machine>,
    root: TempDir,
    as_nobody: bool,
}

impl Home {
    /// A home whose programs run as the current user.
    pub fn create() -> Self {
        fs::create_dir_all(scratch_dir()).unwrap();
        let root = tempfile::Builder::new()
            .prefix("t")
            .permissions(Permissions::from_mode(0o755))
            .tempdir_in(scratch_dir().canonicalize().unwrap())
            .unwrap();
        let home = Self { sshd: OnceLock::new(), machine: None, root, as_nobody: false };
        home.mkdir("project");
        home.mkdir(home.outside());
        home
    }

    /// A home whose programs never run as root. Under root they run as `nobody`, who is given
    /// every file of the home whenever a program starts.
    pub fn unprivileged() -> Self {
        let mut home = Self::create();
        home.as_nobody = is_root();
        home
    }

    /// A home whose programs run on a [machine](super::machine) of their own. The shell script `script` prepares it
    /// as root would; `start COMMAND...` there leaves a server running.
    pub fn on_own_machine(script: &str) -> Self {
        let mut home = Self::create();
        home.machine = Some(Machine::boot(&home, script));
        home
    }

    /// Whether nothing that runs here can reach another machine.
    pub fn is_cut_off(&self) -> bool {
        self.machine.is_some()
    }

    /// The user and group of its programs, unless that is the current user.
    pub fn other_user(&self) -> Option<u32> {
        self.as_nobody.then_some(NOBODY)
    }

    /// An SSH server whose logins land here.
    pub fn sshd(&self) -> &Sshd {
        self.sshd.get_or_init(|| Sshd::start(self))
    }

    /// `HOME` itself.
    pub fn dir(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// The absolute form of `path`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir().join(path)
    }

    /// The absolute form of `path` as text, for arguments and rules.
    pub fn absolute(&self, path: impl AsRef<Path>) -> String {
        self.path(path).into_os_string().into_string().unwrap()
    }

    /// An empty directory that lies neither in `HOME` nor in a temporary directory.
    pub fn outside(&self) -> PathBuf {
        self.root.path().join("outside")
    }

    /// Our configuration directory. It does not exist until something is saved.
    pub fn config_dir(&self) -> PathBuf {
        self.path(".config/anyevent-mcp")
    }

    /// Our state directory.
    pub fn state_dir(&self) -> PathBuf {
        self.path(".local/state/anyevent-mcp")
    }

    /// Creates a directory and its parents.
    pub fn mkdir(&self, path: impl AsRef<Path>) {
        fs::create_dir_all(self.path(path)).unwrap();
    }

    /// Writes a file, creating its parents.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        fs::write(self.with_parents(path), content).unwrap();
    }

    /// Writes an executable file and returns its absolute path.
    pub fn script(&self, path: impl AsRef<Path>, text: &str) -> String {
        let draft = tempfile::NamedTempFile::new_in(self.root.path()).unwrap();
        fs::write(&draft, text).unwrap();
        install_executable(draft.path(), &self.path(&path));
        self.absolute(path)
    }

    /// Makes `link` a symbolic link whose content is `target`, creating its parents.
    pub fn symlink(&self, target: impl AsRef<Path>, link: impl AsRef<Path>) {
        symlink(target, self.with_parents(link)).unwrap();
    }

    /// Writes global.ini.
    pub fn settings(&self, text: &str) {
        self.write(self.config_dir().join("global.ini"), text);
    }

    /// Writes the rule file of `profile`, such as `fs-default`.
    pub fn rules(&self, profile: &str, text: &str) {
        self.write(self.config_dir().join(format!("rules/{profile}.ini")), text);
    }

    /// A file's content as text.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.read_bytes(path)).unwrap()
    }

    /// A file's content.
    #[track_caller]
    pub fn read_bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        match fs::read(self.path(&path)) {
            Ok(bytes) => bytes,
            Err(error) => panic!("cannot read {}: {error}", path.as_ref().display()),
        }
    }

    /// Whether anything has this name, a dangling link included.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Everything below a directory, for comparing before and after.
    pub fn snapshot(&self, path: impl AsRef<Path>) -> Snapshot {
        Snapshot::take(&self.path(path))
    }

    /// The records of the audit trail, oldest first.
    pub fn audit(&self) -> Vec<Value> {
        let trail = self.state_dir().join("audit.jsonl");
        if !trail.exists() {
            return Vec::new();
        }
        self.read(trail).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// A command that starts in `HOME` with a clean environment. `program` is one of ours by name,
    /// a system program by name, or an absolute path.
    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let ours = !program.contains('/') && built_program(program).is_file();
        let programs = if self.as_nobody { self.root.path().join("bin") } else { programs_dir() };
        let path = if ours { programs.join(program) } else { program.into() };
        let mut command = self.machine.as_ref().map_or_else(|| Command::new(&path), |machine| machine.command(&path));
        if program == "mcp-fs" && std::env::var_os(EVERYTHING_REMOTE).is_some() {
            command.args(self.sshd().options());
        }
        command.args(args).current_dir(self.dir()).env_clear();
        command.env("PATH", format!("{}:{SYSTEM_PATH}", programs.display()));
        command.env("HOME", self.dir()).env("LANG", "C.UTF-8");
        command.env("XDG_CONFIG_HOME", self.path(".config")).env("XDG_STATE_HOME", self.path(".local/state"));
        command.env("PERL_ANYEVENT_MCP_PERMISSION_ASK", "none");
        if self.as_nobody {
            // The checkout may lie where only root can go.
            if ours && !programs.join(program).exists() {
                install_executable(&built_program(program), &programs.join(program));
            }
            let owner = format!("{NOBODY}:{NOBODY}");
            Command::new("chown").args(["-hR", &owner]).arg(self.dir()).arg(self.outside()).run().assert_success();
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Runs a program to its end, with empty input.
    #[track_caller]
    pub fn run(&self, program: &str, args: &[&str]) -> Finished {
        self.command(program, args).run()
    }

    /// Runs a shell script in `project`, outside any sandbox, and returns its output. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let finished = self.command("sh", &["-ec", script]).current_dir(self.path("project")).run();
        finished.assert_success();
        finished.stdout
    }

    /// Starts a stdio server and shakes hands with it in revision 2025-11-25.
    #[track_caller]
    pub fn spawn(&self, program: &str, args: &[&str]) -> Session {
        Session::open(&mut self.command(program, args), Revision::V2025_11)
    }

    /// The command for an mcp-fs on `project` that allows everything. `options` come first,
    /// so an `--auto-deny` among them wins.
    pub fn fs_command(&self, options: &[&str]) -> Command {
        let mut command = self.command("mcp-fs", options);
        command.args(["--stdio", "--auto-allow", "*"]).arg(self.path("project"));
        command
    }

    /// The command for any of our servers on stdio.
    pub fn server_command(&self, server: &str, options: &[&str]) -> Command {
        if server == "mcp-fs" {
            return self.fs_command(options);
        }
        let workdir = (server == "mcp-context").then_some("project");
        self.command(server, &[options, &["--stdio"], workdir.as_slice()].concat())
    }

    /// A session with an mcp-fs on `project` that allows everything.
    #[track_caller]
    pub fn fs(&self) -> Session {
        self.fs_with(&[])
    }

    /// The same, with further options.
    #[track_caller]
    pub fn fs_with(&self, options: &[&str]) -> Session {
        Session::open(&mut self.fs_command(options), Revision::V2025_11)
    }

    fn with_parents(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.sshd.take();
        if self.machine.take().is_some() && std::thread::panicking() {
            eprintln!("--- the machine's servers\n{}", self.sh("touch ~/machine.log; tail -n 20 ~/machine.log"));
        }
        // A test may leave directories that their owner cannot enter; `root` then removes the rest.
        if fs::remove_dir_all(self.root.path()).is_err() {
            Command::new("chmod").args(["-R", "u+rwX"]).arg(self.root.path()).output().ok();
        }
    }
}

/// Another process does the writing: a descriptor of ours could leak into a concurrent test's fork,
/// and running the file would then fail with "Text file busy".
fn install_executable(source: &Path, target: &Path) {
    Command::new("install").args(["-D", "-m", "755"]).arg(source).arg(target).run().assert_success();
}
