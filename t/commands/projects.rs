//! Real projects, changed, built, tested and committed through the tools, with the manual's recipes.

use super::*;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where the person who runs the tests keeps a toolchain.
fn installed_at(variable: &str, usual: &str) -> PathBuf {
    env::var_os(variable).map_or_else(|| Path::new(&env::var_os("HOME").unwrap()).join(usual), PathBuf::from)
}

/// In the checkout and then in a worktree: the tests fail, an edit mends them, and it is committed.
fn mend(home: &Home, test: &str, complaint: &str, edit: Value) {
    init_repository(home);
    home.sh("git worktree add -q ../tree");
    let before = home.snapshot(".cargo");
    for workdir in ["project", "tree"] {
        let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*,*,workdir-write", workdir]);
        let failed = fs.sh(WRITE, test);
        assert_contains(failed.assert_failed("").0["stdout"].as_str().unwrap(), complaint);
        fs.call("file-edit", edit.clone()).assert_ok();
        assert_eq!(fs.sh(WRITE, test).notes(), "");
        fs.sh(WRITE, test).output();
        assert_contains(run(&mut fs, "vcs-diff", json!({})).output(), "a + b");
        fs.sh(WRITE, "git add -A; git commit -qm 'Mend the sum'").output();
        assert_contains(run(&mut fs, "vcs-log", json!({"limit": 1})).output(), "Mend the sum");
        assert_eq!(
            home.sh(&format!("cd ../{workdir}; git status -s; git log -1 --format='%an: %s'")),
            "Test User: Mend the sum\n"
        );
    }
    assert_eq!(home.snapshot(".cargo"), before);
}

#[test]
fn a_rust_project_with_rustup() {
    need_level_1!();
    let (toolchains, proxies) =
        (installed_at("RUSTUP_HOME", ".rustup"), installed_at("CARGO_HOME", ".cargo").join("bin"));
    if !toolchains.is_dir() || !proxies.join("rustup").exists() {
        return report_unchecked("Rust was not installed with rustup");
    }
    let home = Home::create();
    home.symlink(toolchains, ".rustup");
    home.write(".cargo/credentials.toml", "");
    home.mkdir(".cargo/bin");
    Command::new("cp").arg(proxies.join("rustup")).arg(home.path(".cargo/bin")).run().assert_success();
    ["cargo", "rustc", "rustdoc"].iter().for_each(|name| home.symlink("rustup", format!(".cargo/bin/{name}")));
    home.settings(&Example::at("sandbox.md#rust-with-rustup"));
    home.write("project/.gitignore", "target\n");
    home.write("project/Cargo.toml", "[package]\nname = \"sum\"\nedition = \"2021\"\n");
    home.write("project/build.rs", "fn main() { println!(\"cargo::rustc-env=BUILT=yes\"); }\n");
    let tests = "#[test]\nfn adds() { assert_eq!((sum(2, 3), env!(\"BUILT\")), (5, \"yes\")); }";
    home.write("project/src/lib.rs", format!("pub fn sum(a: i32, b: i32) -> i32 {{ a - b }}\n{tests}\n"));
    mend(
        &home,
        "cargo test",
        "adds ... FAILED",
        json!({"path": "src/lib.rs", "edits": [{"old": "a - b", "new": "a + b"}]}),
    );
    let summary = run(&mut home.fs(), "exec", Example::at("commands.md#exec").json());
    assert!(summary.output().starts_with("test result: ok. 1 passed"), "{summary:?}");
}

#[test]
fn a_node_project_with_nvm() {
    need_clients!();
    let home = Home::create();
    home.mkdir(".cargo");
    home.symlink(cache_dir().join("node"), ".nvm/versions/node/v24.0.0");
    home.settings(&Example::at("sandbox.md#node-with-nvm"));
    let manifest = json!({
        "name": "sum", "type": "module", "dependencies": {"numbers": "file:numbers"},
        "scripts": {"build": "node -e \"fs.cpSync('src', 'dist', {recursive: true})\"", "test": "node --test check.js"},
    });
    home.write("project/package.json", manifest.to_string());
    home.write("project/.gitignore", "node_modules\ndist\n");
    home.write(
        "project/numbers/package.json",
        r#"{"name": "numbers", "version": "1.0.0", "type": "module", "main": "i.js"}"#,
    );
    home.write("project/numbers/i.js", "export const five = 5;\n");
    home.write("project/src/sum.js", "export const sum = (a, b) => a - b;\n");
    let imports = "import assert from 'node:assert'; import {five} from 'numbers'; import {sum} from './dist/sum.js';";
    home.write(
        "project/check.js",
        format!("{imports}\nassert.match(process.execPath, /node.bin/); assert.equal(sum(2, 3), five);\n"),
    );
    let test = "npm install --offline --install-links --no-audit; npm run build; npm test";
    mend(&home, test, "-1 == 5", json!({"path": "src/sum.js", "edits": [{"old": "a - b", "new": "a + b"}]}));
    assert!(home.exists(home.state_dir().join("caches/npm/_cacache")) && !home.exists(".npm"));

    // The outer namespace leaves npm no network to use.
    home.sh("rm -r node_modules package-lock.json; printf 'offline=true\\naudit=false\\n' >.npmrc");
    Example::at("commands.md#--exec-cmd").with("mcp-fs", "bwrap --dev-bind / / --unshare-net mcp-fs").run(&home);
    assert!(home.exists("project/node_modules/numbers/i.js"));
}

#[test]
fn a_virtual_environment_with_pyenv() {
    need_level_1!();
    let root = installed_at("PYENV_ROOT", ".pyenv");
    if !root.join("shims/python3").exists() {
        return report_unchecked("pyenv is not installed");
    }
    let home = Home::create();
    home.symlink(&root, ".pyenv");
    home.settings(&Example::at("sandbox.md#python-with-pyenv"));
    let ran = home
        .fs()
        .sh(WRITE, "python3 -m venv --without-pip v; v/bin/python -c 'import ssl, sys; print(sys.base_prefix)'");
    assert!(Path::new(ran.output()).starts_with(root.canonicalize().unwrap()), "{ran:?}");
}
