//! `make install` and `cargo install`, each tried away from the checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use crate::support::{Entry, Example, Home, Run, SYSTEM_PATH, assert_contains, programs, repository};

pub const BUILD_LIMIT: Duration = Duration::from_secs(30 * 60);

#[track_caller]
pub fn make(arguments: &[&str]) {
    in_checkout(Command::new("make").args(arguments));
}

#[track_caller]
fn in_checkout(make: &mut Command) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    // Cargo sets these for tests. The build script of ring watches them, so all that uses it would be built again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            make.env_remove(name);
        }
    }
    // Options of a make that runs these tests would reach this one.
    make.current_dir(repository()).env_remove("MAKEFLAGS");
    make.run_within(BUILD_LIMIT, b"").assert_success();
}

/// With only `bin` added to `PATH` and the checkout hidden, the installed client drives the installed server.
#[track_caller]
fn assert_works_from(home: &Home, bin: &Path) {
    home.write("project/a.txt", "installed\n");
    let run = |argv: &[&str]| {
        let mut command = home.command("bwrap", &["--dev-bind", "/", "/", "--tmpfs", repository().to_str().unwrap()]);
        let finished = command.args(argv).env("PATH", format!("{}:{SYSTEM_PATH}", bin.display())).run();
        finished.assert_success().stdout.clone()
    };
    for program in programs() {
        assert_contains(&run(&[bin.join(program).to_str().unwrap(), "--help"]), program);
    }
    let server = ["--", "mcp-fs", "--stdio", "--auto-allow", "*", "project"];
    for call in [["read-lines", "path=a.txt"], ["exec", r#"argv:=["cat","a.txt"]"#]] {
        assert_contains(&run(&[&["anyevent-mcp", "call"], &call[..], &server].concat()), "installed");
    }
}

#[test]
fn make_install_stages_working_programs_and_uninstall_removes_them() {
    need_level_1!();
    need_programs!("make", "bwrap");
    let home = Home::create();
    let stage = home.outside().join("a stage");
    let places = [&format!("DESTDIR={}", stage.display()), "PREFIX=/opt/mcp"];
    let files = || -> BTreeSet<(String, u32)> {
        let entries = home.snapshot(stage.join("opt/mcp")).0.into_iter();
        let file = |(path, entry): (PathBuf, Entry)| match entry {
            Entry::File { mode, content } => (!content.is_empty()).then(|| (path.display().to_string(), mode)),
            _ => None,
        };
        entries.filter_map(file).collect()
    };
    home.write(stage.join("opt/mcp/bin/foreign"), "not ours");
    let foreign = files();

    make(&[&["install"], &places[..]].concat());
    let expected = programs().into_iter().flat_map(|program| {
        [
            (format!("bin/{program}"), 0o755),
            (format!("share/man/man1/{program}.1"), 0o644),
            (format!("share/bash-completion/completions/{program}"), 0o644),
            (format!("share/zsh/site-functions/_{program}"), 0o644),
            (format!("share/fish/vendor_completions.d/{program}.fish"), 0o644),
        ]
    });
    let (plugins, others): (BTreeSet<_>, _) = files().into_iter().partition(|(path, _)| path.contains("/pack/"));
    assert_eq!(others, expected.chain(foreign.clone()).collect());
    for editor in ["vim/vimfiles", "nvim/site"] {
        assert!(plugins.contains(&(format!("share/{editor}/pack/anyevent-mcp/start/mcp-vim/doc/tags"), 0o644)));
    }
    assert_works_from(&home, &stage.join("opt/mcp/bin"));

    // Again, as under sudo, where there is no Cargo.
    make(&[&["install", "CARGO=false"], &places[..]].concat());
    make(&[&["uninstall", "CARGO=false"], &places[..]].concat());
    assert_eq!(files(), foreign);
}

#[test]
fn the_readme_leads_from_the_checkout_to_a_server_that_answers() {
    need_level_1!();
    need_programs!("make", "bwrap");
    let home = Home::create();
    home.mkdir("src/project");
    let [install, setup, doctor] = Example::at("README.md 2").commands();
    in_checkout(Command::new("sh").args(["-ec", &install.with("sudo ", "")]).env("PREFIX", home.dir()));
    setup.run(&home);
    assert_contains(&home.read(".claude.json"), &home.absolute("bin/mcp-fs"));
    assert_contains(&doctor.run(&home), "claude-code project: mcp-fs answers");
}

#[test]
fn cargo_installs_working_programs_from_a_git_url() {
    need_level_1!();
    need_programs!("git", "bwrap");
    let home = Home::create();
    // A repository of the files as they are now, committed or not. Its place and the build directory are
    // the same in every run, and the build is unoptimised, to save time.
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cargo-install");
    let script = r#"rm -rf "$1" && git init -q --bare "$1" && export GIT_DIR="$1" GIT_WORK_TREE="$2" && cd "$2"
        git add --all && git -c user.name=t -c user.email=t@example.org commit -qm snapshot"#;
    home.command("sh", &["-ec", script, "sh"]).arg(kept.join("origin")).arg(repository()).run().assert_success();

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "--debug", "--git", &format!("file://{}/origin", kept.display())]);
    cargo.arg("--target-dir").arg(kept.join("target")).arg("--root").arg(home.path(".cargo")).current_dir(home.dir());
    cargo.run_within(BUILD_LIMIT, b"").assert_success();
    assert_works_from(&home, &home.path(".cargo/bin"));
}
