//! The Makefile, build.rs and make-deb in release builds, on a stand-in crate that compiles in a moment.

use std::process::Command;

use crate::support::*;

const MANIFEST: &str = r#"
[package]
name = "stand-in"
version = "0.1.0"
edition = "2024"

[[bin]]
name = "mcp-fs"
path = "bin/mcp-fs.rs"
"#;

const NEEDS_PACKING: &str = "GLIBC_ABI_DT_RELR";

/// Its program prints src/page.js.
fn stand_in() -> Home {
    let home = Home::create();
    let helpers = ["helpers/make-deb", "helpers/hot-functions.txt"];
    for file in ["Makefile", "build.rs", "README.md", "CHANGELOG.md", "LICENSE-MIT"].into_iter().chain(helpers) {
        home.script(file, &home.read(repository().join(file)));
    }
    home.write("Cargo.toml", MANIFEST);
    home.write("Cargo.lock", "version = 4\n\n[[package]]\nname = \"stand-in\"\nversion = \"0.1.0\"\n");
    home.write("bin/mcp-fs.rs", r#"fn main() { print!("{}", include_str!("../src/page.js")) }"#);
    ["src/page.js", "docs/a.md", "vim/a.vim", "webbrowser/a.js"].iter().for_each(|file| home.write(file, "first"));
    home
}

#[track_caller]
fn make(home: &Home, arguments: &[&str]) -> Finished {
    let mut make = Command::new("make");
    make.current_dir(home.dir()).env_remove("MAKEFLAGS").arg(format!("PREFIX={}", home.absolute("prefix")));
    make.args(["PROFILE=release", "CARGO_TARGET_DIR=target"]).args(arguments).run_within(BUILD_LIMIT, b"")
}

fn is_packed(home: &Home) -> bool {
    String::from_utf8_lossy(&home.read_bytes("target/release/mcp-fs")).contains(NEEDS_PACKING)
}

#[test]
fn install_follows_a_target_and_a_changed_page_and_never_installs_nothing() {
    need_level_1!();
    need_programs!("make");
    let home = stand_in();
    let about = Command::new(env!("CARGO")).arg("-vV").run().stdout.clone();
    let host = about.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    let ways = ["CARGO_FLAGS=--target ", "CARGO_FLAGS=-q --target=", "CARGO_BUILD_TARGET="];
    for way in ways.map(|way| format!("{way}{host}")) {
        home.write("src/page.js", &way);
        make(&home, &["install", &way]).assert_success();
        assert_eq!(home.sh("../prefix/bin/mcp-fs"), way);
    }
    home.write(".cargo/config.toml", format!("build.target = \"{host}\"\n"));
    make(&home, &["install"]).assert_failure("set CARGO_BUILD_TARGET");
}

#[test]
fn a_package_states_the_c_library_that_it_needs_and_a_plain_link_needs_an_older_one() {
    need_level_1!();
    need_programs!("make", "dpkg-shlibdeps");
    let home = stand_in();
    home.sh("chmod -R go= ../docs");
    make(&home, &["deb"]).assert_success();
    assert_contains(&home.sh("dpkg-deb --contents ../target/dist/*.deb | grep docs/a.md"), "-rw-r--r--");
    if !is_packed(&home) {
        skip!("this machine cannot pack relocations");
    }
    assert_contains(&home.sh("dpkg-deb --field ../target/dist/*.deb Depends"), "libc6 (>= 2.36)");
    make(&home, &["all", "ANYEVENT_MCP_PLAIN_LINK=1"]).assert_success();
    assert!(!is_packed(&home));
}

#[test]
fn the_listed_functions_and_no_others_are_linked_together() {
    need_level_1!();
    need_programs!("make", "objdump");
    let home = stand_in();
    let function = |name| format!("#[unsafe(no_mangle)] #[inline(never)] fn {name}() {{ println!(\"{name}\") }}");
    home.write("bin/mcp-fs.rs", function("daily") + &function("rare") + "fn main() { daily(); rare() }");
    home.write("helpers/hot-functions.txt", "daily\ngone\n");
    make(&home, &["all"]).assert_success();
    assert_eq!(home.sh("../target/release/mcp-fs"), "daily\nrare\n");
    assert_eq!(home.sh("objdump -t ../target/release/mcp-fs | awk '/\\.text\\.hot/ { print $NF }'"), "daily\n");
}
