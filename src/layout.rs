//! Holds the source tree to the rules in `docs/architecture.md`.

use std::fs;
use std::path::{Component, Path, PathBuf};

const MOST_LINES: usize = 500;

/// Each source file's path below `src`, and its text.
fn sources() -> Vec<(PathBuf, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut found, mut waiting) = (Vec::new(), vec![top.clone()]);
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            waiting.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension() == Some("rs".as_ref()) {
            found.push((path.strip_prefix(&top).unwrap().into(), fs::read_to_string(&path).unwrap()));
        }
    }
    found
}

fn module_of(file: &Path) -> Vec<String> {
    let name = |part: Component| part.as_os_str().to_string_lossy().into_owned();
    file.with_extension("").components().map(name).filter(|name| name != "mod").collect()
}

/// The paths in `text` that start with `crate` or `super`, as seen from the crate's root.
fn paths_used(module: &[String], text: &str) -> Vec<Vec<String>> {
    let (mut module, mut paths) = (module.to_vec(), Vec::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        if line == "mod tests {" {
            module.push("tests".into());
        }
        let listed = line.split_once("crate::{").map_or("", |(_, rest)| rest);
        let line = line.replace("crate::{", "crate::") + &listed.replace(", ", " crate::");
        let words = line.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        for word in words.filter(|word| word.starts_with("crate::") || word.starts_with("super::")) {
            let mut path = module.clone();
            for part in word.split("::") {
                match part {
                    "crate" => path.clear(),
                    "super" => _ = path.pop(),
                    name => path.push(name.into()),
                }
            }
            paths.push(path);
        }
    }
    paths
}

#[test]
fn a_folder_uses_only_those_above_it_and_no_program_uses_another() {
    let rows = include_str!("../docs/architecture.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let order: Vec<_> = ["error", "fuzz"].into_iter().chain(rows.filter_map(|row| row.split('`').next())).collect();
    let rank = |name: &str| order.iter().position(|folder| *folder == name);
    let mut checked = 0;
    for (file, text) in sources().iter().filter(|(file, _)| file.iter().count() > 1) {
        let module = module_of(file);
        let own = rank(&module[0]).unwrap_or_else(|| panic!("the table of folders lacks {}", module[0]));
        for path in paths_used(&module, text) {
            // The other names at the root are macros. An empty name is a list, which could hide anything.
            let is_above = !path[0].is_empty() && rank(&path[0]).is_none_or(|used| used <= own);
            let is_own_program = path[0] != "programs" || path.get(1) == module.get(1);
            assert!(is_above && is_own_program, "{} uses {}", file.display(), path.join("::"));
            checked += 1;
        }
    }
    assert!(checked > 1000, "only {checked} paths were found");
}

#[test]
fn each_file_is_short_and_opens_with_its_job() {
    for (file, text) in sources() {
        assert!(text.starts_with("//! "), "{} has no header", file.display());
        assert!(text.lines().count() <= MOST_LINES, "{} is long; split it by job", file.display());
    }
}
