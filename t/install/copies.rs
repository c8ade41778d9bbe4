//! `make install` and `cargo install`, each tried away from the checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

#[track_caller]
pub fn make(arguments: &[&str]) {
    in_checkout(Command::new("make").args(arguments));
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
    need_programs!("make", "bwrap", "sudo");
    if !is_root() {
        skip!("sudo would ask for a password");
    }
    let home = Home::create();
    let mut mounts = ["--dev-bind", "/", "/", "--unshare-net"].map(String::from).to_vec();
    for folder in ["usr/local/bin", "usr/local/share"] {
        home.mkdir(folder);
        mounts.extend(["--bind".into(), home.absolute(folder), format!("/{folder}")]);
    }
    home.mkdir("src/project");
    let [install, setup, doctor] = Example::at("README.md 2").commands();
    in_checkout(Command::new("bwrap").args(&mounts).args(["sh", "-ec", &install]));
    let mut rest = home.command("bwrap", &[]);
    let finished = rest.args(&mounts).args(["sh", "-ec", &setup.then(&doctor)]).env("PATH", SYSTEM_PATH).run();
    assert_contains(&finished.assert_success().stdout, "claude-code project: mcp-fs answers");
    assert_contains(&home.read(".claude.json"), "/usr/local/bin/mcp-fs");
}

#[test]
fn the_readme_leads_from_the_checkout_to_the_demo() {
    need_level_1!();
    need_programs!("make", "bwrap");
    let [demo, _] = Example::at("README.md").commands();
    // Where it can install nothing.
    let mut shell = Command::new("bwrap");
    shell.args(["--dev-bind", "/", "/", "--unshare-net", "sh", "-ec", &demo]).env_remove("PERL_ANYEVENT_MCP_TESTS");
    assert_contains(&in_checkout(&mut shell), "== The audit trail");
}

#[test]
fn cargo_installs_working_programs_from_a_git_url() {
    need_level_1!();
    need_programs!("git", "bwrap");
    let home = Home::create();
    // The repository's place and the build directory are the same in every run, and the build is unoptimised, to save time.
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cargo-install");
    commit_checkout(&home, &kept.join("origin"));

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "--debug", "--git", &format!("file://{}/origin", kept.display())]);
    cargo.arg("--target-dir").arg(kept.join("target")).arg("--root").arg(home.path(".cargo")).current_dir(home.dir());
    cargo.run_within(BUILD_LIMIT, b"").assert_success();
    assert_works_from(&home, &home.path(".cargo/bin"));
}
