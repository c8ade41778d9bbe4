//! Git works in every layout, and cannot be made to run a program outside.

use super::*;
use crate::support::wait_until;

fn fs_on(home: &Home, workdir: &str) -> Session {
    home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", workdir])
}

fn add_submodule(home: &Home) {
    home.sh("git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin libs/sub; git commit -qm sub");
}

#[test]
fn everyday_commands_work_and_raise_no_warning() {
    for home in homes() {
        init_repository(&home);
        let mut fs = home.fs();
        let script = "git switch -qc topic; echo two >> a.txt; git commit -qam second; git switch -q main
            echo b > b; git add b; git stash -q; git stash pop -q; git commit -qm third
            git switch -q topic; git rebase -q main; git commit -q --amend; git gc -q; git log --format='%s %an <%ae>' -1";
        let ran = fs.sh(WRITE, script);
        assert_eq!((ran.output(), ran.notes().as_str()), ("second Test User <user@example.test>\n", ""));
        assert_contains(&fs.sh(WRITE, "git remote add o /none").assert_failed("config").notes(), "protected-write");
        fs.sh(&["workdir-write", "protected-write"], "git remote add o /none").output();
    }
}

#[test]
fn the_users_identity_and_excludes_come_along() {
    let home = Home::create();
    init_repository(&home);
    home.write(".config/git/ignore", "*.swp\n");
    home.write("work.inc", "[user]\nemail = \"work@example.test\" ; at work\n");
    home.sh("git config --global 'includeIf.gitdir:~/project/.path' work.inc; touch x.swp");
    let script = "git config user.name; git config user.email; git status --porcelain";
    assert_eq!(home.fs().sh(READ, script).output(), "Test User\nwork@example.test\n");
}

#[test]
fn whatever_git_would_run_outside_is_read_only() {
    let home = Home::create();
    init_repository(&home);
    add_submodule(&home);
    home.sh("git worktree add -q ../tree; git init -q nested; git init -q --bare bare; mkdir hooks
        git config core.hooksPath hooks; git config include.path ../shared.inc; touch shared.inc script
        touch .git/config.worktree .git/worktrees/tree/config.worktree; ln -s ../../script .git/hooks/pre-push");
    let mut fs = home.fs();
    let files = ".git/config .git/config.worktree .git/hooks/pre-commit hooks/pre-commit shared.inc script libs/sub/.git \
        .git/modules/libs/sub/config .git/modules/libs/sub/hooks/x .git/worktrees/tree/commondir \
        .git/worktrees/tree/config.worktree nested/.git/config bare/hooks/update";
    let attempt = format!("for f in {files}; do (echo >> $f) 2>/dev/null && echo $f || true; done");
    assert_eq!(fs.sh(WRITE, &attempt).output(), "");
    let directories = ".git .git/hooks .git/modules .git/modules/libs/sub .git/worktrees/tree libs hooks";
    let attempt_moves = format!("for d in {directories}; do mv $d $d-old 2>/dev/null && echo $d || true; done");
    assert_eq!(fs.sh(WRITE, &attempt_moves).output(), "");
    assert_eq!(fs.sh(&["workdir-write", "protected-write"], &attempt).output().lines().count(), 13);
}

#[test]
fn file_tools_ask_for_the_grant_for_the_same_files() {
    let home = Home::create();
    init_repository(&home);
    let mut fs = home.fs_with(&["--auto-deny", "*,*,protected-write"]);
    let mut write = |path| fs.call("file-write", json!({"path": path, "text": "x"}));
    write("hooks/pre-commit").assert_ok();
    home.sh("git config core.hooksPath hooks");
    for path in ["hooks/pre-commit", ".git/config", ".git/commondir", ".git/hooks/new", "sub/.git", ".mcp.json"] {
        write(path).assert_tool_error("Permission denied");
    }
}

#[test]
fn hooks_that_are_a_link_are_protected_where_they_lie() {
    let home = Home::create();
    init_repository(&home);
    home.sh("mkdir scripts; rm -r .git/hooks; ln -s ../scripts .git/hooks");
    let mut fs = home.fs();
    fs.sh(WRITE, "git commit -q --allow-empty -m works").output();
    fs.sh(WRITE, "touch scripts/pre-commit").assert_failed("Read-only");
    assert_contains(&fs.sh(WRITE, "rm .git/hooks; mkdir .git/hooks").notes(), ".git/hooks is new");
}

#[test]
fn hooks_that_the_users_own_configuration_names_are_protected() {
    let home = Home::create();
    init_repository(&home);
    home.sh("git config --global core.hooksPath .githooks; mkdir .githooks");
    home.fs().sh(WRITE, "touch .githooks/pre-commit").assert_failed("Read-only");
}

#[test]
fn file_tools_come_to_know_hooks_that_are_named_outside_the_repositorys_own_file() {
    let home = Home::create();
    init_repository(&home);
    home.sh("mkdir usual included; ln -s usual link; git config include.path ../shared.inc");
    let mut fs = home.fs_with(&["--auto-deny", "*,*,protected-write"]);
    fs.call("file-write", json!({"path": "link/hook", "text": "x"})).assert_ok();
    let mut refuses = |path: &str, why: &str| {
        wait_until(path, || fs.call("file-write", json!({"path": path, "text": "x"})).texts().concat().contains(why));
    };
    home.sh(
        "git config -f ~/work.inc core.hooksPath usual; git config --global includeIf.gitdir:project/.path work.inc",
    );
    refuses("usual/hook", "Permission denied");
    // Only the worker follows the link, and it cannot read the user's configuration.
    refuses("link/hook", "ask for the grant protected-write");
    home.sh("git config -f shared.inc core.hooksPath included");
    refuses("included/hook", "Permission denied");
    home.sh("mkdir apart; ln -s apart other; git config -f ~/apart.inc core.hooksPath apart");
    home.sh("git config --add include.path ~/apart.inc");
    refuses("other/hook", "ask for the grant protected-write");
}

#[test]
fn a_new_commondir_is_moved_aside() {
    let home = Home::create();
    init_repository(&home);
    assert_contains(&home.fs().sh(WRITE, "echo /elsewhere > .git/commondir").notes(), "moved aside");
    assert_eq!(home.sh("git rev-parse --git-common-dir; cat .git/commondir.*"), ".git\n/elsewhere\n");
}

#[test]
fn what_cannot_be_prevented_is_reported() {
    for (script, report) in [
        ("git init -q a/b", "a/b/.git is new"),
        ("cp -r .git/objects .git/refs .git/HEAD .; echo broken > .git/HEAD", "project/HEAD is new"),
        ("touch .git/config.worktree", "config.worktree is new"),
        ("mkdir .git/rebase-merge; echo 'exec true' > .git/rebase-merge/git-rebase-todo", "todo has new exec lines"),
    ] {
        let home = Home::create();
        init_repository(&home);
        assert_contains(&home.fs().sh(WRITE, script).notes(), report);
    }
}

#[test]
fn a_worktree_can_commit_without_seeing_the_main_checkout() {
    for home in homes() {
        init_repository(&home);
        home.sh("git worktree add -q ../tree; git worktree add -q ../other");
        let mut fs = fs_on(&home, "tree");
        fs.sh(READ, "git status -s; git commit --allow-empty -m no").assert_failed("Read-only");
        assert_eq!(
            fs.sh(WRITE, "echo two >> a.txt; git commit -qam inside; git gc -q; git worktree prune").notes(),
            ""
        );
        assert_eq!(home.sh("git log -1 --format=%s tree; git -C ../other status -s"), "inside\n");
        fs.sh(WRITE, "cat ~/project/a.txt").assert_failed("No such file");
        for file in [".git", "~/project/.git/config", "~/project/.git/hooks/x"] {
            fs.sh(WRITE, &format!("echo >> {file}")).assert_failed("Read-only");
        }
    }
}

#[test]
fn a_submodule_can_commit_as_a_workdir_and_from_its_parent() {
    let home = Home::create();
    init_repository(&home);
    add_submodule(&home);
    let mut fs = fs_on(&home, "project/libs/sub");
    fs.sh(WRITE, "git commit -q --allow-empty -m alone").output();
    fs.sh(WRITE, "cat ~/project/.git/HEAD").assert_failed("No such file");
    home.fs().sh(WRITE, "git -C libs/sub commit -q --allow-empty -m below; git commit -qam bump").output();
    assert_eq!(home.sh("git -C libs/sub log -2 --format=%s"), "below\nalone\n");
}

#[test]
fn a_gitdir_line_opens_nothing_by_itself() {
    let home = Home::create();
    init_repository(&home);
    home.sh("git worktree add -q ../tree");
    let (repository, workdir) = (home.absolute("project/.git"), home.absolute("worktrees/w"));
    for (name, content) in
        [("HEAD", "ref: refs/heads/main"), ("commondir", &repository), ("gitdir", &format!("{workdir}/.git"))]
    {
        home.write(format!("worktrees/w/{name}"), content);
    }
    let mut fs = fs_on(&home, &workdir);
    for target in [&repository, &format!("{repository}/worktrees/tree"), &workdir] {
        home.write("worktrees/w/.git", format!("gitdir: {target}\n"));
        fs.sh(WRITE, &format!("cat {repository}/HEAD")).assert_failed("No such file");
    }
}

#[test]
fn special_files_in_a_repository_do_not_stall_the_server() {
    let home = Home::create();
    home.sh("mkdir -p .git a; mkfifo .git/config .git/commondir .git/index a/.git");
    let mut fs = home.fs();
    fs.sh(WRITE, "true").output();
    fs.call("workdirs", json!({})).assert_ok();
}

#[test]
fn a_checkout_that_succeeds_without_its_protected_files_names_the_grant() {
    let home = Home::create();
    home.write("project/.vscode/s", "one");
    init_repository(&home);
    home.sh("git switch -qc other; echo two > .vscode/s; git commit -qam second");
    assert_contains(&home.fs().sh(WRITE, "git switch -q main || true").notes(), "protected-write");
}
