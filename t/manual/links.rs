//! The links between the pages of the manual.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{anchor, repository};

pub fn pages() -> Vec<PathBuf> {
    let files =
        ["", "docs", "docs/reference"].into_iter().flat_map(|dir| fs::read_dir(repository().join(dir)).unwrap());
    files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md")).collect()
}

/// A page without its fenced blocks.
pub fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn links(page: &Path) -> Vec<String> {
    let text: String = prose(page).lines().flat_map(|line| line.split('`').step_by(2)).collect();
    let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.contains("://")).map(Into::into).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links(&page) {
            let (file, wanted) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || prose(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            if !target.exists() || !(wanted.is_empty() || has_heading()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_page_of_limits_leads_to_every_section_of_limits() {
    let listed = links(&repository().join("docs/limits.md"));
    for page in pages().iter().filter(|page| page.parent().unwrap().ends_with("docs")) {
        let link = format!("{}#limits", page.file_name().unwrap().to_string_lossy());
        assert!(!prose(page).contains("\n## Limits\n") || listed.contains(&link), "docs/limits.md lacks {link}");
    }
}
