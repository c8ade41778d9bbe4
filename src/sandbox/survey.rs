//! Looks at the host and says what one sandbox is to hold.
//!
//! Invariant: only grants and trusted settings add anything; what is found in a workdir only takes away.

use super::access::{Access, Level};
use super::baseline::{self, Extras};
use super::guard::GuardSpec;
use super::launch::Abilities;
use super::place::{Kind, Place, Resolver};
use super::plan::{Mount, Overlay, Plan, Share, Wishes};
use super::protected::Watch;
use super::secrets::own_paths;
use super::{Guard, Sandbox, Workdir, git};
use crate::config::{Dirs, create_private_dir};
use crate::error::Result;
use crate::policy::Permit;
use crate::text::escape;
use std::fs;
use std::path::{Path, PathBuf};

/// One look at the host, for one sandbox.
pub struct Survey<'a> {
    sandbox: &'a Sandbox,
    permit: &'a Permit,
    workdir: &'a Workdir,
    access: Access,
    resolver: Resolver,
    wishes: Wishes,
}

/// What a worker is started with.
pub struct ForWorker {
    pub plan: Plan,
    pub guard: GuardSpec,
    /// The plan is out of date once one of these names another file.
    pub depends_on: Vec<PathBuf>,
    /// The workdirs that it can change.
    pub writable: Vec<PathBuf>,
}

/// What a command is started with.
pub struct ForCommand {
    pub plan: Plan,
    pub extras: Extras,
    pub watch: Option<Watch>,
}

impl<'a> Survey<'a> {
    /// Gathers what workers and commands have in common.
    pub fn new(sandbox: &'a Sandbox, permit: &'a Permit, workdir: &'a Workdir, access: Access) -> Result<Self> {
        let (resolver, wishes) = Default::default();
        let mut survey = Self { sandbox, permit, workdir, access, resolver, wishes };
        survey
            .wishes
            .shares
            .extend(baseline::system().iter().map(|place| (place.clone(), Share::Granted(Level::Read))));
        survey.grant(Path::new("/"), access.world);
        survey.grant(&sandbox.dirs.home, access.home);
        survey.grant(Path::new("/tmp"), access.shared_tmp);
        survey.grant(Path::new("/var/tmp"), access.shared_tmp);
        survey.add_workdirs()?;
        survey.add_secrets();
        Ok(survey)
    }

    /// Finishes the plan for a worker, whose guard does what masks do for a command.
    pub fn for_worker(mut self) -> Result<ForWorker> {
        self.add_configured(false)?;
        let mut guard = self.guard();
        guard.user_ignores = String::from_utf8_lossy(&self.git_setup().excludes).into_owned();
        guard.protector = (!self.access.protected_write).then(|| self.sandbox.protector.resolved(&mut self.resolver));
        let writable = self.sandbox.workdirs.iter().filter(|workdir| self.level_of(workdir) == Level::Write);
        let writable: Vec<_> = writable.map(|workdir| workdir.resolved.clone()).collect();
        if let Some(protector) = &mut guard.protector {
            protector.user = Some(git::UserControls::for_worker(&self.sandbox.dirs.home, &writable));
        }
        let in_use = self.sandbox.workdirs.iter().filter(|workdir| self.level_of(workdir) != Level::Closed);
        let mounts = self.sandbox.trusted.mounts.iter().filter(|mount| matches!(mount.share, Share::Configured(_)));
        let depends_on = in_use.map(|dir| dir.resolved.clone()).chain(mounts.map(|mount| mount.path.clone())).collect();

        (self.wishes.credentials, self.wishes.hidden) = Default::default();
        baseline::add_for_worker(&mut self.wishes);
        let plan = self.finish(None)?;
        guard.levels = match self.sandbox.is_isolated() {
            true => plan.levels().map(|(path, level)| (path.into(), level)).collect(),
            false => vec![("/".into(), self.access.ceiling)],
        };
        Ok(ForWorker { plan, guard, depends_on, writable })
    }

    /// Finishes the plan for a command, whose changes to the workdir go to `stage` if there is one.
    pub fn for_command(mut self, abilities: Abilities, stage: Option<&Overlay>) -> Result<ForCommand> {
        let (sandbox, top) = (self.sandbox, &self.workdir.resolved);
        if stage.is_some() {
            self.grant(top, Level::Write);
            self.keep_worktrees(&top.join(".git"));
        }
        let sockets = self.add_configured(true)?;
        let git = self.git_setup();
        let mut builder = baseline::ForCommand {
            wishes: &mut self.wishes,
            resolver: &mut self.resolver,
            extras: Extras { sockets, variables: Vec::new() },
            access: self.access,
            dirs: &sandbox.dirs,
        };
        builder.add_all(git, abilities)?;
        let extras = builder.extras;

        let shared = Plan::share(&self.wishes);
        let is_in_sight = |top: &Path| {
            shared.level(top) != Level::Closed
                || shared.levels().any(|(path, level)| level != Level::Closed && path.starts_with(top))
        };
        let matches = sandbox.hidden.search(&mut self.resolver, &is_in_sight)?;
        self.wishes.hidden.extend(matches);
        self.wishes.hidden.extend(self.permit.denied_paths().iter().map(|path| self.resolver.resolve(path)));
        let watch = self.watch(&shared, stage.is_some());
        self.wishes.protected.extend(watch.iter().flat_map(Watch::places).cloned());
        if stage.is_some() {
            self.wishes.protected.extend(Watch::glance(&sandbox.protector, top, &mut self.resolver));
        }
        let mut plan = self.finish(Some(shared))?;
        if let Some(overlay) = stage {
            plan.stage(top, overlay, &|path| path.strip_prefix(top).is_ok_and(|rest| is_replaced(overlay, rest)));
        }
        Ok(ForCommand { plan, extras, watch })
    }

    fn finish(&mut self, shared: Option<Plan>) -> Result<Plan> {
        self.wishes.fillers.push((self.workdir.resolved.clone(), Mount::Directory));
        let shared = shared.unwrap_or_else(|| Plan::share(&self.wishes));
        if !self.sandbox.is_isolated() {
            return Ok(shared);
        }
        let plan = shared.restrict(&self.wishes)?;
        if self.access.workdir != Level::Closed && plan.level(&self.workdir.resolved) == Level::Closed {
            bail!("the workdir {} is hidden, or lies in something hidden; see `workdirs`", shown(&self.workdir.typed));
        }
        Ok(plan)
    }

    fn grant(&mut self, path: &Path, level: Level) {
        if level != Level::Closed {
            self.wishes.shares.extend(self.resolver.existing(path).map(|place| (place, Share::Granted(level))));
        }
    }

    fn level_of(&self, workdir: &Workdir) -> Level {
        if workdir.resolved == self.workdir.resolved { self.access.workdir } else { self.access.all_workdirs }
    }

    fn add_workdirs(&mut self) -> Result<()> {
        for workdir in &self.sandbox.workdirs {
            let mut place = self.resolver.resolve(&workdir.resolved);
            if place != Place::at(&workdir.resolved, Kind::Directory) {
                if workdir.resolved == self.workdir.resolved {
                    bail!(
                        "the workdir {} is missing, or has been replaced by a link; restore it, or restart the server",
                        shown(&workdir.typed)
                    );
                }
                continue;
            }
            let level = self.level_of(workdir);
            if level != Level::Closed {
                let typed = self.resolver.resolve(&workdir.typed);
                place = if typed.path == place.path { typed } else { place };
                self.wishes.shares.push((place.clone(), Share::Granted(level)));
                self.add_git_directory(&workdir.resolved, level);
            }
            self.wishes.anchors.push(place);
        }
        Ok(())
    }

    fn add_git_directory(&mut self, workdir: &Path, level: Level) {
        let outside = git::outside_directory(workdir);
        if let Some(directory) = &outside {
            self.grant(directory, level);
        }
        if level == Level::Write {
            self.keep_worktrees(&outside.unwrap_or_else(|| workdir.join(".git")));
        }
    }

    /// Git prunes the records of a worktree whose `.git` it cannot see.
    fn keep_worktrees(&mut self, git_directory: &Path) {
        self.wishes.fillers.extend(git::worktree_links(git_directory).into_iter().map(|link| (link, Mount::Directory)));
    }

    /// Returns the paths below which sockets may be used.
    fn add_configured(&mut self, for_command: bool) -> Result<Vec<PathBuf>> {
        let located = self.sandbox.trusted.locate(&self.sandbox.workdirs, &mut self.resolver)?;
        let mut sockets = Vec::new();
        for (mount, place) in &located {
            let share = match &mount.share {
                Share::Device if for_command && place.exists() => Share::Device,
                Share::Configured(level) if place.exists() => {
                    sockets.push(place.path.clone());
                    self.wishes.anchors.push(place.clone());
                    Share::Configured(self.access.ceiling.min(*level))
                }
                Share::Cache(source) if for_command && self.access.world != Level::Write => {
                    let inside = located.iter().map(|(_, other)| &other.path);
                    let inside = inside.chain(self.sandbox.workdirs.iter().map(|workdir| &workdir.resolved));
                    prepare_cache(source, inside.filter_map(|path| path.strip_prefix(&place.path).ok()))?;
                    mount.share.clone()
                }
                _ => continue,
            };
            let is_overruled = self.access.world == Level::Write && share == Share::Configured(Level::Read);
            self.wishes.shares.push((place.clone(), if is_overruled { Share::Granted(Level::Read) } else { share }));
        }
        Ok(sockets)
    }

    fn add_secrets(&mut self) {
        let (dirs, resolver) = (&self.sandbox.dirs, &mut self.resolver);
        let usual = (self.access.home == Level::Write).then(|| Dirs::below(&dirs.home));
        let needed = [dirs].into_iter().chain(&usual).flat_map(|own| [&own.config, &own.state]);
        // If this fails where a sandbox could create it, there will be no plan.
        needed.filter(|directory| !directory.exists()).for_each(|directory| _ = create_private_dir(directory));
        self.wishes.sealed = own_paths(dirs).iter().map(|path| resolver.resolve(path)).collect();
        (self.wishes.credentials, self.wishes.hidden) = self.sandbox.hidden.places(resolver);
        self.wishes.hidden.extend(self.permit.hidden_paths().iter().map(|path| resolver.resolve(path)));
    }

    fn guard(&self) -> GuardSpec {
        let wishes = &self.wishes;
        let is_mounted = |place: &&Place| {
            wishes.shares.iter().any(|(shared, why)| shared.path == place.path && matches!(why, Share::Configured(_)))
        };
        let credentials = wishes.credentials.iter().filter(|place| !is_mounted(place));
        let places = credentials.chain(&wishes.hidden).chain(&wishes.sealed);
        GuardSpec {
            hidden: places.map(|place| &place.path).map(Into::into).collect(),
            hidden_globs: self.sandbox.hidden.globs(),
            denied: self.permit.denied_paths().iter().map(Into::into).collect(),
            ..GuardSpec::default()
        }
    }

    fn git_setup(&self) -> git::UserSetup {
        // Most users have no such file, and then no pattern needs compiling.
        let is_hidden = |path: &Path| Guard::new(self.guard()).map_or(true, |guard| guard.hides(path));
        git::UserSetup::read(&self.sandbox.dirs.home, &self.workdir.resolved, baseline::GIT_EXCLUDES, &is_hidden)
    }

    /// A staged tree is not searched, as nothing there takes effect before it is applied.
    fn watch(&mut self, shared: &Plan, is_staged: bool) -> Option<Watch> {
        let is_real = |path: &Path| !is_staged || !path.starts_with(&self.workdir.resolved);
        let anchors = self.wishes.anchors.iter().map(|anchor| &anchor.path);
        let is_workdir = |path: &&PathBuf| self.sandbox.workdirs.iter().any(|workdir| workdir.resolved == **path);
        let tops = anchors.filter(is_workdir).filter(|path| shared.level(path) == Level::Write && is_real(path));
        let tops = tops.cloned().collect();
        let writes = shared.levels().any(|(path, level)| level == Level::Write && is_real(path));
        (writes && !self.access.protected_write)
            .then(|| Watch::begin(&self.sandbox.protector, &self.sandbox.trees, tops, &mut self.resolver))
    }
}

/// Whether earlier staged changes have deleted the relative `path`, or put something other than a directory above it.
/// The real file is then out of sight, and a mount there would change the stage or follow a link.
fn is_replaced(overlay: &Overlay, path: &Path) -> bool {
    let (mut place, mut names) = (overlay.upper.clone(), path.iter().peekable());
    while let Some(name) = names.next() {
        place.push(name);
        match place.symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(found) => return names.peek().is_some() || !found.is_file(),
            Err(_) => break,
        }
    }
    false
}

/// Creates a cache, and removes links that a command left where something is to be mounted in it.
fn prepare_cache<'a>(cache: &Path, mount_points: impl Iterator<Item = &'a Path>) -> Result<()> {
    create_private_dir(cache)?;
    let mount_points = mount_points.filter(|name| name.file_name().is_some()).map(|name| cache.join(name));
    mount_points.filter(|path| path.is_symlink()).for_each(|link| _ = fs::remove_file(link));
    Ok(())
}

fn shown(path: &Path) -> String {
    escape::line(&path.to_string_lossy())
}
