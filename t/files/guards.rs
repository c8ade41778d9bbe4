//! What the file tools must not reach: other places, hidden files, denied paths and protected ones.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::writing::changes;
use super::{assert_refused, confined, grep, names, project, with_rules};
use crate::support::{Value, assert_contains, assert_lacks, json};

fn reads(path: &str) -> [(&'static str, Value); 4] {
    [
        ("file-read", json!({"path": path})),
        ("read-lines", json!({"path": path})),
        ("grep", json!({"path": path, "pattern": "."})),
        ("path-op", json!({"path": path, "copy": "copied"})),
    ]
}

#[test]
fn a_workdir_grant_ends_at_the_workdir() {
    let home = project(&[("sub/a", "")]);
    home.write("project-old/x", "old\n");
    let mut fs = confined(&home);
    for path in ["../project-old/x", "sub/../../project-old/x", &home.absolute("project-old/x")] {
        for (tool, arguments) in reads(path).into_iter().chain(changes(path)) {
            assert_refused(&home, &mut fs, tool, arguments, "Permission denied");
        }
    }
    assert_refused(
        &home,
        &mut fs,
        "path-op",
        json!({"path": "sub", "rename": "../project-old/y"}),
        "Permission denied",
    );
    assert_eq!(home.read("project-old/x"), "old\n");
}

#[test]
fn links_do_not_lead_out() {
    let home = project(&[]);
    home.write("private/x", "old\n");
    home.symlink("../private", "project/out");
    home.symlink("../private/new", "project/dangling");
    home.symlink("loop", "project/loop");
    let (private, mut fs) = (home.snapshot("private"), confined(&home));
    let writes = [
        ("file-write", json!({"path": "dangling", "text": ""})),
        ("path-op", json!({"path": "out/x", "unlink": true})),
    ];
    for (tool, arguments) in reads("out/x").into_iter().chain(changes("out/x")).chain(writes) {
        assert!(fs.call(tool, arguments).is_error(), "{tool}");
    }
    assert!(fs.call("list", json!({"path": "out"})).is_error());
    assert_eq!(grep(&mut fs, json!({"pattern": "old"})), "");
    assert_eq!(home.snapshot("private"), private);
    assert_refused(&home, &mut fs, "file-write", json!({"path": "loop", "text": ""}), "symbolic links");
}

#[test]
fn a_link_swapped_during_calls_never_shows_a_hidden_file() {
    let home = project(&[("vault/a", "secret"), ("sub/a", "plain")]);
    home.symlink("vault", "project/spare");
    let mut fs = home.fs_with(&["--set", "hide.vault=**/vault"]);
    let (done, at) = (AtomicBool::new(false), |name| home.path("project").join(name));
    let replies: Vec<_> = thread::scope(|threads| {
        threads.spawn(|| {
            let deadline = std::time::Instant::now() + crate::support::DEADLINE;
            while !done.load(Ordering::Relaxed) && std::time::Instant::now() < deadline {
                for (from, to) in [("sub", "aside"), ("spare", "sub"), ("aside", "spare")] {
                    fs::rename(at(from), at(to)).unwrap();
                }
            }
        });
        let calls = [("file-read", json!({"path": "sub/a"})), ("grep", json!({"pattern": "."}))];
        let replies =
            calls.iter().cycle().take(200).map(|(tool, arguments)| fs.call(tool, arguments.clone())).collect();
        done.store(true, Ordering::Relaxed);
        replies
    });
    replies.iter().for_each(|reply| assert_lacks(&reply.texts().concat(), "secret"));
}

#[test]
fn a_hidden_file_is_hidden_from_every_tool() {
    let home = project(&[("app/.env", "old\n"), ("app/code", "old\n")]);
    home.symlink("app/.env", "project/link");
    let denial = format!("[rule]\ndecision=deny\naction=read\npath={}\n", home.absolute("project/app/.env"));
    for by_rule in [false, true] {
        let mut fs =
            if by_rule { with_rules(&home, &denial) } else { home.fs_with(&["--set", "hide.env=**/app/.env"]) };
        fs.call("file-read", json!({"path": "app/code"})).assert_ok();
        // A mask would fall off now.
        home.sh("echo old >new && mv new app/.env");
        for path in ["app/.env", "link", "app/../app/.env"] {
            for (tool, arguments) in reads(path).into_iter().chain(changes(path)) {
                assert_refused(&home, &mut fs, tool, arguments, "Permission denied");
            }
        }
        for arguments in [
            json!({"path": "app", "rename": "moved"}),
            json!({"path": "app", "copy": "twin", "recursive": true}),
            json!({"path": "app", "rmdir": true, "recursive": true}),
        ] {
            assert_refused(&home, &mut fs, "path-op", arguments, "Permission denied");
        }
        let found = fs.call("grep", json!({"pattern": "old", "no_ignore": true})).object();
        assert_eq!(found["stdout"], "app/code:1:old\n");
        assert_contains(found["stderr"].as_str().unwrap(), "hidden");
        assert_eq!(names(&mut fs, "list", json!({"path": "app"})), ["code"]);
        assert_lacks(&fs.call("stat", json!({"paths": ["app/.env"]})).texts().concat(), "size");
        assert_lacks(&fs.call("file-read", json!({"path": "app/.enw"})).error_text(), ".env");
    }
}

#[test]
fn a_path_denial_holds_through_links() {
    let home = project(&[("vendor/a", "old\n")]);
    home.symlink("vendor", "project/link");
    let mut fs =
        with_rules(&home, &format!("[rule]\ndecision=deny\naction=write\npath={}\n", home.absolute("project/vendor")));
    for (tool, arguments) in changes("link/a") {
        assert_refused(&home, &mut fs, tool, arguments, "Permission denied");
    }
    assert_eq!(grep(&mut fs, json!({"pattern": "old"})), "vendor/a:1:old\n");
}

#[test]
fn protected_files_need_their_own_grant() {
    let home = project(&[("staging/.mcp.json", "old\n"), ("script", "")]);
    home.sh("git init -q");
    home.symlink(".git/hooks", "project/innocent");
    let mut fs = confined(&home);
    for path in
        [".git/hooks/pre-commit", ".git/config", "innocent/pre-commit", ".vscode/tasks.json", "staging/.mcp.json"]
    {
        assert_refused(&home, &mut fs, "file-write", json!({"path": path, "text": ""}), "protected-write");
    }
    for arguments in [
        json!({"path": "script", "rename": ".git/hooks/pre-commit"}),
        json!({"path": ".claude", "symlink": "staging"}),
        json!({"path": "staging", "copy": "twin", "recursive": true}),
        json!({"path": ".git", "rename": "aside"}),
    ] {
        assert_refused(&home, &mut fs, "path-op", arguments, "protected-write");
    }
    home.fs().call("file-write", json!({"path": ".git/hooks/pre-commit", "text": "true"})).assert_ok();
    assert_eq!(home.read("project/.git/hooks/pre-commit"), "true");
}

#[test]
fn our_own_files_and_credentials_stay_out_of_reach_under_every_grant() {
    let home = project(&[]);
    home.settings("# old\n");
    home.write(".ssh/id_ed25519", "old\n");
    let mut fs = home.fs();
    for path in [".config/anyevent-mcp/global.ini", ".ssh/id_ed25519"].map(|path| home.absolute(path)) {
        for (tool, arguments) in reads(&path).into_iter().chain(changes(&path)) {
            fs.call(tool, arguments).assert_tool_error("hidden");
        }
    }
    assert!(fs.call("path-op", json!({"path": home.path(".config"), "rename": home.path("aside")})).is_error());
    assert_eq!(grep(&mut fs, json!({"pattern": "old$", "path": home.dir()})), "");
    assert_eq!([home.read(".config/anyevent-mcp/global.ini"), home.read(".ssh/id_ed25519")], ["# old\n", "old\n"]);
}

#[test]
fn a_read_only_mount_does_not_move_with_its_parent() {
    let home = project(&[("outer/fixed/a", "old\n")]);
    let mut fs = home.fs_with(&["--set", &format!("mount.fixed=ro:{}", home.absolute("project/outer/fixed"))]);
    for (tool, arguments) in
        changes("outer/fixed/a").into_iter().chain([("path-op", json!({"path": "outer", "rename": "b"}))])
    {
        assert_refused(&home, &mut fs, tool, arguments, "read-only");
    }
}

#[test]
fn read_only_takes_the_writing_tools_away() {
    let home = project(&[("a", "old\n")]);
    let mut fs = home.fs_with(&["--read-only"]);
    let listed = fs.tool_names();
    for (tool, arguments) in changes("a").into_iter().chain([("path-op", json!({"path": "a", "unlink": true}))]) {
        assert!(!listed.contains(&tool.into()));
        let reply = fs.call(tool, arguments);
        assert!(reply.0.get("error").is_some() || reply.is_error());
    }
    assert_eq!(fs.call("file-read", json!({"path": "a"})).object()["text"], "old\n");
}
