//! Finds the toolchains on `PATH`, and the settings with which they work in the sandbox.
//!
//! Invariant: a toolchain is mounted read-only, no mount holds the home directory or a workdir, and no setting is
//! saved that would stop mcp-fs from starting.

use std::env;
use std::path::{Path, PathBuf};

use crate::config::{Dirs, Layer, Settings, ini, paths};
use crate::error::Result;
use crate::programs::admin::host;
use crate::sandbox::{self, Mode, Sandbox, Workdir};
use crate::text::escape;

/// Each program, and where it keeps what it downloads.
pub const PROGRAMS: [(&str, Option<&str>); 14] = [
    ("cargo", Some("~/.cargo")),
    ("node", Some("~/.npm")),
    ("pnpm", None),
    ("bun", None),
    ("deno", Some("~/.cache/deno")),
    ("python3", Some("~/.cache/pip")),
    ("uv", Some("~/.cache/uv")),
    ("go", Some("~/go/pkg")),
    ("java", None),
    ("mvn", Some("~/.m2")),
    ("gradle", Some("~/.gradle")),
    ("ruby", None),
    ("zig", None),
    ("cmake", None),
];

/// Every sandbox has these.
const SYSTEM: [&str; 5] = ["/usr", "/bin", "/sbin", "/nix/store", "/gnu/store"];

/// The instance of mcp-fs that is being set up.
pub struct Instance<'a> {
    pub name: &'a str,
    pub dirs: &'a Dirs,
    pub workdirs: &'a [Workdir],
}

/// What is to be added to global.ini.
#[derive(Default)]
pub struct Additions {
    /// A whole section, or nothing.
    pub section: String,
    /// Why a toolchain was left out.
    pub remarks: Vec<String>,
}

impl Instance<'_> {
    /// What global.ini, whose text is given, lacks for the toolchains on `PATH`.
    pub fn additions(&self, text: &str) -> Result<Additions> {
        let in_force = self.settings(text)?;
        let inherited = in_force.text("prepend-path").unwrap_or_default().split(':').filter(|dir| !dir.is_empty());
        let (inherited, mut lines, mut directories) = (inherited.collect::<Vec<_>>(), Vec::new(), Vec::new());
        let mut additions = Additions::default();
        for (name, cache) in PROGRAMS {
            // One in a workdir belongs to the project, and a snap does not start in a sandbox.
            let is_usable = |path: &PathBuf| !self.is_in_workdir(path) && !path.starts_with("/snap");
            let Some(program) = host::program(name).filter(is_usable) else { continue };
            let mut more = (lines.clone(), directories.clone());
            let tried = self.needs(name, &program, cache).and_then(|needs| {
                for (key, value) in needs {
                    if !is_settled(&in_force, &key, &value) && !more.0.iter().any(|(_, known)| *known == value) {
                        more.0.push((key, value));
                    }
                }
                let is_searched_first = |dir: &Path| ["/bin", "/usr/bin"].iter().any(|first| dir == Path::new(first));
                more.1.extend(program.parent().filter(|dir| !is_searched_first(dir)).map(PathBuf::from));
                let section = self.section(&more.0, &more.1, &inherited);
                self.settings(&ini::append(text, &section)).map(|_| section)
            });
            match tried {
                Ok(section) => (additions.section, (lines, directories)) = (section, more),
                Err(why) => additions.remarks.push(format!("Left out {name}: {why}")),
            }
        }
        Ok(additions)
    }

    fn needs(&self, name: &str, program: &Path, cache: Option<&str>) -> Result<Vec<(String, String)>> {
        let (home, real) = (&self.dirs.home, paths::resolve(program));
        let directories = [program, &real].into_iter().filter_map(Path::parent);
        let mut trees: Vec<PathBuf> = directories.map(|dir| installation(dir, home).into()).collect();
        let mut needs = Vec::new();
        if name == "cargo" && program.with_file_name("rustup").exists() {
            let moved = host::variable("RUSTUP_HOME");
            trees.push(moved.as_ref().map_or_else(|| home.join(".rustup"), PathBuf::from));
            needs.extend(moved.map(|dir| ("env.rustup".into(), format!("RUSTUP_HOME={dir}"))));
        }
        trees.extend((name == "mvn").then(|| "/etc/maven".into()));
        trees.dedup_by(|later, earlier| later.starts_with(earlier));
        trees.retain(|tree| !SYSTEM.iter().any(|system| tree.starts_with(system)));
        for (tree, suffix) in trees.iter().zip(["", "-2", "-3"]) {
            let private = self.workdirs.iter().map(|workdir| workdir.resolved.clone()).chain([paths::resolve(home)]);
            if let Some(held) = private.into_iter().find(|dir| dir.starts_with(paths::resolve(tree))) {
                bail!("a mount of {} would show all of {}", tree.display(), held.display());
            }
            needs.push((format!("mount-try.{name}{suffix}"), format!("ro:{}", self.spelt(tree))));
        }
        // A cache of its own, so that no other instance's build can poison it.
        needs.extend(cache.map(|cache| (format!("cache.{name}-{}", self.name), cache.into())));
        match needs.iter().find(|(_, value)| value.contains(char::is_control)) {
            Some((_, value)) => bail!("a setting cannot hold {}", escape::line(value)),
            None => Ok(needs),
        }
    }

    fn section(&self, lines: &[(String, String)], directories: &[PathBuf], inherited: &[&str]) -> String {
        let mut text: String = lines.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        let mut search_path: Vec<String> = inherited.iter().map(|dir| dir.trim().into()).collect();
        for dir in env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|dir| directories.contains(dir)) {
            if !search_path.iter().any(|known| *known == self.spelt(&dir) || Path::new(known) == dir) {
                search_path.push(self.spelt(&dir));
            }
        }
        if search_path.len() > inherited.len() {
            text += &format!("prepend-path = {}\n", search_path.join(":"));
        }
        if text.is_empty() { text } else { format!("[instance {}]\n{text}", self.name) }
    }

    /// The settings in `text`, if mcp-fs would start with them.
    fn settings(&self, text: &str) -> Result<Settings> {
        let sections = [(Layer::Program, "mcp-fs"), (Layer::Instance, self.name)];
        let settings = Settings::parse(text, &self.dirs.global_ini(), &sections, &[])?;
        Sandbox::new(Mode::None, Path::new(""), self.dirs, &settings, self.workdirs.to_vec(), false)?;
        Ok(settings)
    }

    fn is_in_workdir(&self, path: &Path) -> bool {
        let is_project = |workdir: &&Workdir| !self.dirs.home.starts_with(&workdir.typed);
        self.workdirs.iter().filter(is_project).any(|it| path.starts_with(&it.typed) || path.starts_with(&it.resolved))
    }

    fn spelt(&self, path: &Path) -> String {
        path.strip_prefix(&self.dirs.home).map_or(path.into(), |rest| Path::new("~").join(rest)).display().to_string()
    }
}

/// A `bin` among the owner's own files, as in `~/work/bin`, is mounted alone.
fn installation<'a>(directory: &'a Path, home: &Path) -> &'a Path {
    let top = sandbox::installation(directory, home);
    let has_libraries =
        ["lib", "libexec", "pkg/tool", "versions", "installs"].iter().any(|part| top.join(part).is_dir());
    if has_libraries { top } else { directory }
}

/// Whether the owner has this value under any label, or has cancelled this key.
fn is_settled(in_force: &Settings, key: &str, value: &str) -> bool {
    let mut all = ["mount", "mount-try", "cache", "env"].into_iter().flat_map(|family| in_force.family(family));
    all.any(|(_, setting)| setting.value == value || (setting.key == key && setting.value.is_empty()))
}
