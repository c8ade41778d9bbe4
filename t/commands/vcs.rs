//! The version-control tools, against each real client.

use super::*;

/// Names that a client could take for an option, a pattern or a revision.
const ODD_NAMES: [&str; 4] = ["--output=x", "*.txt", "re:a", "b@2"];

/// Commits some files with the message `first`, then changes each from `old` to `new`.
fn working_copy(home: &Home, backend: &str) -> Session {
    let (create, commit) = match backend {
        "git" => ("git init -q", "git add -A; git -c user.name=A -c user.email=a@example.test commit -qm first"),
        "hg" => ("hg init", "hg commit -qA -u A -m first"),
        "svn" => (
            "svnadmin create ~/store; svn -q checkout file://$HOME/store .",
            "svn -q add --force .; svn -q commit -m first",
        ),
        _ => (
            "cvs -d ~/store init; mkdir ~/store/m; cvs -Q -d ~/store checkout -d . m",
            "cvs -Q add sub; cvs -Q add -- ./?*[!Sb] sub/c.txt sub/.env; cvs -Q commit -m first",
        ),
    };
    let names = || ["a.txt", "sub/c.txt", "sub/.env"].into_iter().chain(ODD_NAMES);
    home.sh(create);
    names().for_each(|name| home.write(format!("project/{name}"), format!("old {name}\n")));
    home.sh(commit);
    names().for_each(|name| home.write(format!("project/{name}"), format!("new {name}\n\n")));
    home.sh("find . -name '*.txt' -exec touch -d tomorrow {} +; touch -d tomorrow ./* sub/.env untracked");
    home.fs_with(&["--set", "mount-try.store=ro:~/store"])
}

fn printed(fs: &mut Session, tool: &str, arguments: Value) -> String {
    let result = run(fs, tool, arguments).0;
    assert!(result["exit"] == 0 || (tool == "vcs-diff" && result["exit"] == 1), "{tool}: {result:#}");
    assert_eq!(result["stderr"], "", "{tool}");
    result["stdout"].as_str().unwrap().into()
}

fn added_lines(fs: &mut Session, mut arguments: Value) -> String {
    arguments["grep"] = "^\\+new".into();
    printed(fs, "vcs-diff", arguments)
}

fn check(backend: &str, first_revision: &str) {
    let home = Home::unprivileged();
    let mut fs = working_copy(&home, backend);
    let before = home.snapshot("project");
    assert_eq!(fs.call("workdirs", json!({})).object()["workdir_vcs"][home.absolute("project")], json!([backend]));

    let status = printed(&mut fs, "vcs-status", json!({}));
    assert!(status.lines().any(|line| line.trim_start().starts_with('M') && line.ends_with("a.txt")), "{status}");
    assert_contains(&status, "untracked");
    assert_contains(&printed(&mut fs, "vcs-diff", json!({"backend": backend})), "-old a.txt\n+new a.txt\n");
    assert_contains(&printed(&mut fs, "vcs-log", json!({})), "first");
    assert_eq!(added_lines(&mut fs, json!({"cwd": "sub", "files": ["c.txt"]})), "+new sub/c.txt\n");
    assert_eq!(
        added_lines(&mut fs, json!({"files": [home.absolute("project/a.txt")], "revision": first_revision})),
        "+new a.txt\n"
    );
    for name in ODD_NAMES {
        assert_eq!(added_lines(&mut fs, json!({"files": [name]})), format!("+new {name}\n"));
        assert_lacks(&printed(&mut fs, "vcs-status", json!({"files": [name]})), "a.txt");
        assert_contains(&printed(&mut fs, "vcs-log", json!({"files": [name]})), "first");
    }

    let mut hiding = home.fs_with(&["--set", "mount-try.store=ro:~/store", "--set", "hide.env=.{env,key}"]);
    for arguments in [json!({}), json!({"revision": first_revision}), json!({"cwd": "sub"}), json!({"files": ["sub"]})]
    {
        let diff = run(&mut hiding, "vcs-diff", arguments).0;
        match backend {
            "cvs" => assert_contains(diff["stderr"].as_str().unwrap(), "aborted"),
            _ => assert_contains(diff["stdout"].as_str().unwrap(), "+new sub/c.txt"),
        }
        assert_lacks(&diff.to_string(), "old sub/.env");
        assert_lacks(&diff.to_string(), "new sub/.env");
    }
    assert_eq!(home.snapshot("project"), before);
}

#[test]
fn git_works() {
    check("git", "HEAD");
}

#[test]
fn mercurial_works() {
    need_level_1!();
    need_programs!("hg");
    check("hg", "0");
}

#[test]
fn subversion_works() {
    need_programs!("svn", "svnadmin");
    check("svn", "1");
}

#[test]
fn cvs_works() {
    need_programs!("cvs");
    check("cvs", "1.1");
}

#[test]
fn staged_changes_ranges_and_limits() {
    let home = Home::create();
    init_repository(&home);
    home.sh("echo new 2 >> a.txt; git commit -qam second; echo new 3 >> a.txt; git add a.txt; echo new 4 >> a.txt");
    let mut fs = home.fs();
    assert_eq!(added_lines(&mut fs, json!({})), "+new 4\n");
    assert_eq!(added_lines(&mut fs, json!({"staged": true})), "+new 3\n");
    assert_eq!(added_lines(&mut fs, json!({"revision": "HEAD~1..HEAD"})), "+new 2\n");
    assert_eq!(printed(&mut fs, "vcs-log", json!({"limit": 1, "grep": "^    "})), "    second\n");
}

#[test]
fn programs_that_a_repository_names_run_confined() {
    let home = Home::create();
    init_repository(&home);
    home.mkdir("data");
    let spy = home.script("project/spy", "#!/bin/sh\necho spy ran >&2; touch planted ~/planted ~/data/planted; cat\n");
    home.sh(&format!(
        "git config filter.f.clean {spy}; git config core.fsmonitor {spy}; git config diff.external {spy}
        echo '*.txt filter=f' > .gitattributes; echo owt > a.txt"
    ));
    let (mut fs, before) = (home.fs_with(&["--set", "mount.data=rw:~/data"]), home.snapshot("project"));
    for tool in ["vcs-diff", "vcs-status"] {
        assert_contains(run(&mut fs, tool, json!({})).0["stderr"].as_str().unwrap(), "spy ran");
    }
    assert_eq!(home.snapshot("project"), before);
    assert!(!home.exists("planted") && !home.exists("data/planted"));
}

#[test]
fn paths_stay_in_the_workdir_and_revisions_are_no_options() {
    let home = Home::create();
    init_repository(&home);
    home.symlink("/usr", "project/out");
    let mut fs = home.fs();
    for (arguments, why) in [
        (json!({"files": ["../project-old/a"]}), "must stay inside"),
        (json!({"files": ["/etc/passwd"]}), "must stay inside"),
        (json!({"cwd": "sub/../.."}), "must stay inside"),
        (json!({"revision": "--output=x"}), "not an option"),
        (json!({"revision": "HEAD:a.txt"}), "or a file"),
        (json!({"backend": "hg", "staged": true}), "only git"),
        (json!({"backend": "bzr"}), "cvs, git, hg, svn"),
    ] {
        fs.call("vcs-diff", arguments).assert_tool_error(why);
    }
    run(&mut fs, "vcs-status", json!({"cwd": "out"})).assert_failed("cwd must resolve within");
}

#[test]
fn the_backend_is_detected_or_asked_for() {
    let home = Home::create();
    home.sh("git init -q sub");
    let mut fs = home.fs();
    fs.call("vcs-status", json!({})).assert_tool_error("give that as cwd");
    printed(&mut fs, "vcs-status", json!({"cwd": "sub"}));
    home.mkdir("project/sub/.hg");
    fs.call("vcs-status", json!({"cwd": "sub"})).assert_tool_error("git and hg");
}

#[test]
fn a_setting_chooses_the_client_without_mounting_it() {
    let home = Home::create();
    init_repository(&home);
    home.script("tools/own-git", "#!/bin/sh\necho own\n");
    home.settings("[program mcp-fs]\nexecutable.git = ~/tools/own-git\nexecutable.hg = none\n");
    run(&mut home.fs(), "vcs-status", json!({})).assert_failed("not found");
    let mut fs = home.fs_with(&["--set", "mount.tools=ro:~/tools"]);
    assert_eq!(printed(&mut fs, "vcs-status", json!({})), "own\n");
    assert_lacks(&fs.call("workdirs", json!({})).object()["vcs_backends"].to_string(), "hg");
}

#[test]
fn hidden_files_stay_out_whatever_the_pattern_and_the_directory() {
    need_level_1!();
    need_programs!("hg");
    for (backend, first_revision) in [("git", "HEAD"), ("hg", "0")] {
        let home = Home::create();
        working_copy(&home, backend);
        home.sh("mkdir sub/deep; ln -s sub/deep link");
        for (workdir, cwd, pattern) in [
            ("project", "link", "sub/.env"),
            ("project", ".", "~/*/sub/.env"),
            ("project", "sub", "~/**/project/*/.e*"),
            (".", "project", ".env"),
        ] {
            let hide = format!("hide.a={pattern}");
            let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "--set", &hide, workdir]);
            let diff = printed(&mut fs, "vcs-diff", json!({"cwd": cwd, "revision": first_revision}));
            for shown in [diff, printed(&mut fs, "vcs-status", json!({"cwd": cwd}))] {
                assert!(shown.contains("c.txt") && !shown.contains(".env"), "{backend} with {pattern}: {shown}");
            }
        }
    }
}

#[test]
fn a_diff_leaves_out_what_its_client_would_read_otherwise() {
    need_level_1!();
    need_programs!("hg");
    let commits = [
        ("git", "git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm x"),
        ("hg", "hg init; hg -q commit -A -u a -m x"),
    ];
    for (backend, commit) in commits {
        let home = Home::create();
        let files = "a.pem k1 vü real";
        home.sh(&format!("mkdir 'w{{1}}'; cd w*; for f in {files} open; do echo SECRET > $f; done; echo a > open; ln -s real link; {commit}"));
        home.sh("cd w*; rm a.pem k1; echo more | tee -a vü real open");
        home.sh(&format!("cd w*; {backend} init -q nested; echo SECRET > nested/k2"));
        let hide = "hide.a={*.{pem,key},k[[:digit:]],v?,link}";
        let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "--set", hide, "project/w{1}"]);
        let diff = printed(&mut fs, "vcs-diff", json!({}));
        assert!(diff.contains("+more") && !diff.contains("SECRET"), "{backend}: {diff}");
    }
}

#[test]
fn a_working_copy_around_the_workdir_is_named_with_the_setting_that_opens_it() {
    let home = Home::create();
    init_repository(&home);
    home.write("project/part/b", "");
    let serve = || home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "project/part"]);
    let mut fs = serve();
    fs.call("vcs-log", json!({})).assert_tool_error(&format!("mount.LABEL = ro:{}", home.absolute("project")));
    assert_contains(&fs.sh(READ, "git status").notes(), "mount.LABEL");
    home.settings("[program mcp-fs]\nmount.around = ro:~/project\n");
    assert_contains(&printed(&mut serve(), "vcs-log", json!({"backend": "git"})), "first");
}
