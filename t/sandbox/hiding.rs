//! Credential stores, `hide.*` and path denials.

use super::*;

const HIDE_ENV: &[&str] = &["--set", "hide.env=.env"];

#[test]
fn credential_stores_are_hidden_under_every_grant() {
    let stores = [".ssh/id", ".gnupg/key", ".aws/credentials", ".git-credentials", ".npmrc", ".mozilla/logins.json"];
    for home in homes() {
        stores.iter().for_each(|store| home.write(store, "SECRET"));
        home.write("notes", "SECRET");
        let mut fs = home.fs();
        for grant in ["homedir-read", "homedir-write", "world-read", "world-write"] {
            let found = fs.sh(&[grant, "protected-write"], "cd; grep -rl SECRET . 2>/dev/null || true");
            assert_eq!(found.output(), "./notes\n", "under {grant}");
        }
        fs.sh(&["homedir-write"], "chmod 700 ~/.ssh").assert_failed("Read-only");
        assert_eq!(fs.call("workdirs", json!({})).object()["hidden"]["ssh"], "~/.ssh");
    }
}

#[test]
fn backups_and_swap_files_of_a_credential_store_are_hidden_with_it() {
    let home = Home::create();
    let copies = [".netrc~", ".netrc.swn", "#.netrc#", ".claude.json.backup", ".docker/.config.json.swp", "dots/npm~"];
    let copies = [&copies[..], &[".pypirc.bak", ".ssh.old/id"]].concat();
    let stores = [".netrc", ".claude.json", ".docker/config.json", "dots/npm", ".viminfo"];
    stores.iter().chain(&copies).chain(&["notes~"]).for_each(|file| home.write(file, "SECRET"));
    home.sh("ln -s dots/npm ../.npmrc");
    let mut fs = home.fs();
    assert_eq!(fs.sh(&["homedir-read"], "cd; grep -rl SECRET . 2>/dev/null || true").output(), "./notes~\n");
    for copy in copies {
        fs.call("file-read", json!({"path": home.absolute(copy)})).assert_tool_error("is hidden");
    }
}

#[test]
fn an_empty_value_cancels_one_default_and_a_mount_opens_one_file() {
    let home = Home::create();
    [".ssh/id", ".aws/config", ".aws/credentials", ".npmrc"]
        .iter()
        .for_each(|path| home.write(path, format!("{path}\n")));
    home.settings("[program mcp-fs]\nhide.ssh =\nmount.a = ro:~/.aws/config\nmount.n = ro:~/.npmrc\n");
    let script = "cat ~/.ssh/id ~/.aws/config ~/.aws/credentials ~/.npmrc || true";
    assert_eq!(home.fs().sh(&["homedir-read"], script).output(), ".ssh/id\n.aws/config\n.npmrc\n");
}

#[test]
fn patterns_match_as_documented_ignored_files_included() {
    let home = Home::create();
    let files = [".env", "a/b/.env", "top", "a/top", "a/k.pem", "a/b/k.pem", "vault/x", "../n.key", "../d/n.key"];
    files.iter().for_each(|file| home.write(format!("project/{file}"), "x"));
    home.write("project/.gitignore", ".env\n");
    home.settings("[program mcp-fs]\nhide.a=.env\nhide.b=./top\nhide.c=a/*.{pem,crt}\nhide.d=vault/\nhide.e=~/*.key\n");
    let script = format!("for f in {}; do cat $f >/dev/null 2>&1 && echo $f || true; done", files.join(" "));
    assert_eq!(home.fs().sh(&["homedir-read"], &script).output(), "a/top\na/b/k.pem\n../d/n.key\n");
}

#[test]
fn a_mask_fails_to_open_and_cannot_be_moved_or_linked_around() {
    for home in homes() {
        home.write("project/a/b/.env", "SECRET");
        let mut fs = home.fs_with(HIDE_ENV);
        assert_contains(&fs.sh(WRITE, "cat a/b/.env").assert_failed("Permission denied").notes(), "Hidden files");
        for script in ["echo > a/b/.env", "rm a/b/.env", "mv a/b/.env a/x", "ln a/b/.env a/b/x", "mv a/b a/c", "mv a z"]
        {
            fs.sh(WRITE, script).assert_failed("");
        }
        assert_eq!(home.sh("find . -type f; cat a/b/.env"), "./a/b/.env\nSECRET");
    }
}

#[test]
fn closing_a_directory_does_not_make_the_next_sandbox_miss_what_is_in_it() {
    for (setting, mode) in [("hide.a=.env", "100"), ("hide.a=.env", "000"), ("hide.a=a/.env", "000")] {
        let home = Home::unprivileged();
        home.write("project/a/.env", "SECRET");
        let mut fs = home.fs_with(&["--set", setting]);
        fs.sh(WRITE, &format!("chmod {mode} a")).output();
        assert_eq!(fs.sh(WRITE, "chmod 700 a || true; cat a/.env").assert_failed("denied").0["stdout"], "");
    }
}

#[test]
fn the_target_of_a_hidden_link_is_hidden_even_after_the_link_is_removed() {
    let home = Home::create();
    home.write("project/ssh/id", "SECRET");
    home.symlink("project/ssh", ".ssh");
    let mut fs = home.fs();
    fs.sh(READ, "cat ssh/id").assert_failed("Permission denied");
    fs.sh(&["homedir-write"], "rm ~/.ssh").output();
    fs.sh(READ, "cat ssh/id").assert_failed("Permission denied");
}

#[test]
fn a_file_that_appears_or_is_replaced_from_outside_is_hidden_from_every_tool() {
    let home = Home::create();
    home.write("project/a/.env", "OLD");
    let mut fs = home.fs_with(HIDE_ENV);
    fs.sh(READ, "cat a/.env").assert_failed("Permission denied");
    assert!(fs.call("file-read", json!({"path": "a/.env"})).is_error());
    home.sh("echo SECRET > new; cp new .env; mv new a/.env");
    for path in [".env", "a/.env"] {
        fs.sh(READ, &format!("cat {path}")).assert_failed("Permission denied");
        assert_lacks(&fs.call("file-read", json!({"path": path})).error_text(), "SECRET");
    }
    assert_eq!(fs.call("grep", json!({"pattern": "SECRET"})).object()["stdout"], "");
}

#[test]
fn a_missing_path_gets_no_placeholder_even_if_the_server_is_killed() {
    let home = Home::create();
    init_repository(&home);
    home.write("project/untracked", "");
    let mut fs = home.fs_with(&["--set", "hide.a=./.env", "--set", "hide.b=conf/key"]);
    let (outside, before) = (home.sh("git status --porcelain --ignored"), home.sh("find . | sort"));
    assert_eq!(fs.sh(WRITE, "git status --porcelain --ignored").output(), outside);
    fs.begin_call(
        "exec",
        json!({"argv": ["sh", "-c", "touch ~/began; sleep 600"], "sandbox_grants": ["homedir-write"]}),
    );
    wait_until("the command's start", || home.exists("began"));
    fs.kill();
    assert_eq!(home.sh("find . | sort"), before);
    assert!(!home.exists(".ssh"));
}

#[test]
fn too_many_masks_are_refused_with_a_way_out() {
    let home = Home::create();
    (0..201).for_each(|number| home.write(format!("project/keys/{number}.pem"), ""));
    home.fs_with(&["--set", "hide.k=*.pem"]).try_sh(READ, "true").assert_tool_error("name the directories");
    home.fs_with(&["--set", "hide.k=keys"]).sh(READ, "ls keys").assert_failed("Permission denied");
}

#[test]
fn workdirs_says_when_a_hidden_file_is_tracked() {
    let home = Home::create();
    init_repository(&home);
    home.write("project/deep/.env", "");
    let mut fs = home.fs_with(HIDE_ENV);
    assert_lacks(&fs.call("workdirs", json!({})).text(), "tracked");
    home.sh("touch deep/.a deep/.environment z; git add -N deep/.a; git add deep/.e* z");
    for version in [3, 4] {
        home.sh(&format!("git update-index --index-version {version}"));
        let warning = format!("tracked by Git in {}: 1.", home.absolute("project"));
        assert_contains(&fs.call("workdirs", json!({})).text(), &warning);
    }
}

#[test]
fn workdirs_reads_the_index_only_if_it_can_hold_something_hidden_and_has_changed() {
    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
    let home = Home::create();
    init_repository(&home);
    let watcher = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
    watcher.add_watch(&home.path("project/.git/index"), AddWatchFlags::IN_OPEN).unwrap();
    let reads_index = |fs: &mut Session| {
        fs.call("workdirs", json!({})).assert_ok();
        watcher.read_events().is_ok()
    };
    assert!(!reads_index(&mut home.fs()));
    let mut fs = home.fs_with(HIDE_ENV);
    assert!(reads_index(&mut fs));
    wait_until("the index to be remembered", || !reads_index(&mut fs));
    home.sh("touch .env; git add .env");
    assert_contains(&fs.call("workdirs", json!({})).text(), "tracked by Git");
}

#[test]
fn a_path_denied_for_reading_is_hidden_from_commands() {
    let home = Home::create();
    home.write("project/private/a", "SECRET");
    home.symlink("private/a", "project/link");
    home.rules(
        "fs-default",
        &format!("[rule]\ndecision=deny\naction=read\npath={}\n", home.absolute("project/private")),
    );
    home.fs().sh(WRITE, "cat link").assert_failed("Permission denied");
}

#[test]
fn a_credential_store_that_a_variable_has_moved_is_hidden_too() {
    let home = Home::create();
    let stores = ["data/keyrings/login", "rust/credentials.toml", "pgp/key", "k1", "k2"];
    stores.iter().chain(&["rust/config.toml"]).for_each(|file| home.write(file, "SECRET"));
    let [data, rust, pgp, k1, k2, top] = ["data", "rust", "pgp", "k1", "k2", ""].map(|name| home.absolute(name));
    let variables = [
        ("XDG_DATA_HOME", &*data),
        ("CARGO_HOME", &rust),
        ("GNUPGHOME", &pgp),
        ("KUBECONFIG", &format!("{k1}:{k2}")),
        ("PASSWORD_STORE_DIR", &top),
    ];
    let mut fs = fs_in_environment(&home, &[], &variables);
    assert_eq!(fs.sh(&["homedir-read"], "cd; grep -rl SECRET . 2>/dev/null || true").output(), "./rust/config.toml\n");
    stores.iter().for_each(|file| assert!(fs.call("file-read", json!({"path": home.absolute(file)})).is_error()));
    assert_eq!(fs.call("workdirs", json!({})).object()["hidden"]["gnupg"], format!("~/.gnupg {pgp}"));
}

#[test]
fn an_empty_choice_a_named_class_and_a_backslash_above_the_workdir_hide_no_less() {
    let home = Home::create();
    let names = [".env", ".env.local", "key1"];
    names.iter().for_each(|name| home.write(format!(r"a\b/{name}"), "secret"));
    let patterns = ["--set", "hide.env=.env{,.local}", "--set", "hide.key=key[[:digit:]]"];
    let mut fs = home.spawn("mcp-fs", &[&["--stdio", "--auto-allow", "*", r"a\b"][..], &patterns].concat());
    for name in names {
        fs.sh(READ, &format!("cat {name}")).assert_failed("Permission denied");
        fs.call("file-read", json!({"path": name})).assert_tool_error("hidden");
    }
}

#[test]
fn a_pattern_hides_all_that_a_shell_would_give_for_it() {
    let names = ["k1", "k]", "k-", "kü", "a/key", "d/e/key", "[id]/s", "{{n}}/s", "a,b"];
    let home = Home::create();
    names.iter().for_each(|name| home.write(format!("project/{name}"), "text"));
    for (pattern, hidden) in [
        ("k[[:punct:]]", &["k]", "k-"][..]),
        (r"k[\]1]", &["k1", "k]"]),
        ("k[^1]", &["k]", "k-", "kü"]),
        ("{./k1,a/,~/project/k[xü]}", &["k1", "kü", "a/key"]),
        ("*//./key", &["a/key"]),
        ("{[id],{{n}}}/s", &["[id]/s", "{{n}}/s"]),
        ("a[!x]{key,b}", &["a,b"]),
    ] {
        let mut fs = home.fs_with(&["--set", &format!("hide.a={pattern}")]);
        let seen = fs.sh(READ, "grep -rls text . || true");
        for name in names {
            let is_refused = fs.call("file-read", json!({"path": name})).is_error();
            let is_masked = !seen.output().contains(&format!("./{name}\n"));
            assert_eq!([is_refused, is_masked], [hidden.contains(&name); 2], "{name} under {pattern}");
        }
    }
}

#[test]
fn file_tools_hide_the_target_of_a_matching_link_before_any_command_has_run() {
    let home = Home::create();
    home.write("project/production", "SECRET");
    home.sh("ln -s production .env");
    let mut fs = home.fs_with(HIDE_ENV);
    fs.call("file-read", json!({"path": "production"})).assert_tool_error("hidden");
    assert_eq!(fs.call("grep", json!({"pattern": "SECRET"})).object()["stdout"], "");
}

#[test]
fn a_pattern_holds_in_a_workdir_whose_real_path_is_not_utf8() {
    let home = Home::create();
    home.sh(r"odd=$(printf 'w\377'); mkdir $odd; echo SECRET > $odd/.env; ln -s $odd link");
    let mut fs = home.spawn("mcp-fs", &[&["--stdio", "--auto-allow", "*", "project/link"], HIDE_ENV].concat());
    fs.sh(READ, "cat .env").assert_failed("Permission denied");
    fs.call("file-read", json!({"path": ".env"})).assert_tool_error("hidden");
}
