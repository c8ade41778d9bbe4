//! The server's own configuration and state stay out of reach.

use super::*;

const WIDEST: &[&str] = &["world-write", "protected-write", "shared-tmp"];

#[test]
fn no_grant_shows_or_replaces_them() {
    for home in homes() {
        home.settings("# SECRET\n");
        let mut fs = home.fs();
        for directory in ["~/.config/anyevent-mcp", "~/.local/state/anyevent-mcp"] {
            fs.sh(WIDEST, &format!("ls {directory}")).assert_failed("Permission denied");
            fs.sh(WIDEST, &format!("mkdir {directory}/rules")).assert_failed("");
        }
        for directory in ["~/.config/anyevent-mcp", "~/.config", "~/.local/state", "~/.local", "~"] {
            fs.sh(WIDEST, &format!("mv {directory} {directory}/../moved")).assert_failed("");
        }
        fs.sh(WIDEST, "touch ~/.config/other").output();
        assert_eq!(home.read(home.config_dir().join("global.ini")), "# SECRET\n");
    }
}

#[test]
fn neither_does_a_workdir_or_a_mount_that_holds_them() {
    let home = Home::create();
    home.settings("# SECRET\n[program mcp-fs]\nmount.c = rw:~/.config/anyevent-mcp/global.ini\n");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "."]);
    fs.sh(WRITE, "cat .config/anyevent-mcp/global.ini").assert_failed("Permission denied");
    assert_lacks(&fs.call("file-read", json!({"path": ".config/anyevent-mcp/global.ini"})).error_text(), "SECRET");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", ".config/anyevent-mcp"]);
    fs.try_sh(READ, "cat global.ini").assert_tool_error("hidden");
}

#[test]
fn directories_that_do_not_exist_yet_cannot_be_planted() {
    let home = Home::create();
    let elsewhere = home.absolute("elsewhere");
    for variables in [&[][..], &[("XDG_CONFIG_HOME", elsewhere.as_str())]] {
        let mut command = home.command("mcp-fs", &["--exec-cmd", "homedir-write", "--", "mkdir", "-p"]);
        command.arg(home.config_dir().join("rules")).envs(variables.iter().copied()).run().assert_failure("denied");
        std::fs::remove_dir_all(home.path(".config")).unwrap();
    }
}

#[test]
fn a_grant_that_could_replace_a_link_to_them_is_refused() {
    let home = Home::create();
    home.mkdir("dotfiles/config");
    home.symlink("dotfiles/config", ".config");
    home.settings("");
    let mut fs = home.fs();
    fs.try_sh(&["homedir-write"], "true").assert_tool_error(&format!("link {}", home.absolute(".config")));
    fs.sh(&["homedir-read", "workdir-write"], "ls ~/dotfiles/config/anyevent-mcp").assert_failed("Permission denied");
}

#[test]
fn files_that_the_configuration_links_to_are_sealed_too() {
    let home = Home::create();
    home.write("project/global.ini", "# SECRET\n");
    home.write("project/fs.ini", "");
    home.symlink(home.path("project/global.ini"), home.config_dir().join("global.ini"));
    home.symlink(home.path("project/fs.ini"), home.config_dir().join("rules/fs-default.ini"));
    let mut fs = home.fs();
    fs.sh(WRITE, "cat global.ini").assert_failed("Permission denied");
    fs.sh(WRITE, "echo '[rule]' > fs.ini").assert_failed("Permission denied");
    assert!(fs.call("file-write", json!({"path": "fs.ini", "text": "[rule]"})).is_error());
}

#[test]
fn a_repository_does_not_show_the_configuration_that_is_linked_into_it() {
    let home = Home::create();
    init_repository(&home);
    home.sh("echo '# SECRET' > global.ini; echo two >> a.txt; git add -A; git commit -qm second");
    home.symlink(home.path("project/global.ini"), home.config_dir().join("global.ini"));
    let mut fs = home.fs();
    let diff = Ran(fs.call("vcs-diff", json!({"revision": "HEAD~1..HEAD"})).object());
    assert!(diff.output().contains("+two") && !diff.output().contains("SECRET"), "{diff:?}");
    assert_contains(&fs.call("workdirs", json!({})).text(), "tracked by Git");
}

#[test]
fn the_generated_git_files_cannot_be_made_to_fetch_them() {
    let home = Home::create();
    home.settings("# SECRET\n");
    home.write(
        ".gitconfig",
        "[core]\nexcludesFile = ~/.config/anyevent-mcp/global.ini\n[http]\nextraHeader = SECRET\n",
    );
    assert_lacks(home.fs().sh(READ, "cat /run/anyevent-mcp/git*").output(), "SECRET");
}
