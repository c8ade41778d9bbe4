//! `make deb` and `make dist`, each installed and tried with the checkout hidden and no network.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::copies::make;
use crate::support::*;

/// Makes `target`, and returns the one file that it leaves.
fn made(home: &Home, target: &str) -> PathBuf {
    let folder = home.outside().join(target);
    make(&[target, &format!("DISTDIR={}", folder.display())]);
    let files: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    <[PathBuf; 1]>::try_from(files).unwrap()[0].clone()
}

/// A shell script that sees neither the checkout nor a network. What it changes in `overlaid` is gone afterwards.
fn apart(home: &Home, overlaid: &[&str], script: &str, argument: &Path) -> Command {
    let mut command = home.command("bwrap", &["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]);
    command.args(overlaid.iter().flat_map(|folder| ["--overlay-src", folder, "--tmp-overlay", folder]));
    command.arg("--tmpfs").arg(repository()).args(["sh", "-ec", script, "sh"]).arg(argument).env("PATH", SYSTEM_PATH);
    command
}

#[test]
fn the_debian_package_installs_runs_the_demo_and_purges() {
    need_level_1!();
    need_programs!("make", "bwrap", "git", "dpkg-shlibdeps", "vim", "nvim");
    if !is_root() {
        skip!("dpkg installs only as root");
    }
    let home = Home::create();
    let package = made(&home, "deb");
    home.write("source/LICENSE-MIT", home.read(repository().join("LICENSE-MIT")));
    home.write("source/Makefile", "");
    home.script("source/helpers/demo", &home.read(repository().join("helpers/demo")));
    let script = r#"
        dpkg --log=/dev/null --no-triggers --install "$1"
        dpkg --verify anyevent-mcp
        dpkg-query -W -f '${Depends}\n' anyevent-mcp
        source/helpers/demo /usr/bin
        for editor in 'vim -u NORC -es' 'nvim -u NORC --headless'; do
            $editor -c 'help mcp-vim' -c 'call writefile([exists(":Mcp") . &filetype], "editors", "a")' -c 'qa!'
        done
        dpkg --log=/dev/null --no-triggers --purge anyevent-mcp
        [ ! -e /usr/bin/mcp-fs ]"#;
    let finished = apart(&home, &["/usr", "/var/lib/dpkg"], script, &package).run_within(BUILD_LIMIT, b"");
    for part in ["bubblewrap, libc6", "libsqlite3-0", "== The audit trail"] {
        assert_contains(&finished.assert_success().stdout, part);
    }
    assert_eq!(home.read("editors"), "2help\n2help\n");
}

#[test]
fn the_tarball_builds_offline_with_the_oldest_rust_with_all_features_and_with_fewer() {
    need_level_1!();
    need_programs!("make", "bwrap", "git");
    let rust = cache_dir().join("oldest-rust/bin");
    if !rust.exists() {
        skip!("the oldest Rust is missing; run helpers/install-tools oldest-rust");
    }
    let home = Home::create();
    let fewer = Example::at("packaging.md#features");
    let script = format!(
        r#"tar -xzf "$1" && cd anyevent-mcp-*
        make install PREFIX="$HOME/all"
        export PREFIX="$HOME/fewer"
        {fewer}
        for prefix in all fewer; do helpers/demo "$HOME/$prefix/bin"; done"#,
        fewer = &*fewer
    );
    let mut command = apart(&home, &[], &script, &made(&home, "dist"));
    // Unoptimised, to save time.
    command
        .env("PATH", format!("{}:{SYSTEM_PATH}", rust.display()))
        .env("PROFILE", "dev")
        .env("CARGO_INCREMENTAL", "0");
    let finished = command.run_within(BUILD_LIMIT, b"");
    assert_eq!(finished.assert_success().stdout.matches("== The audit trail").count(), 2);

    let installed = |prefix| programs().into_iter().filter(|it| home.exists(format!("{prefix}/bin/{it}"))).collect();
    let [all, mut fewer]: [Vec<_>; 2] = ["all", "fewer"].map(installed);
    fewer.retain(|program| !program.starts_with("anyevent-mcp"));
    assert_eq!((all, fewer), (programs(), vec!["mcp-fs", "mcp-multibroker", "mcp-ask-user", "mcp-vim"]));
}
