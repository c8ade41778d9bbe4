//! Which tools may be listed and called, by globs on their names.

use crate::text::glob;
use globset::GlobMatcher;

use crate::error::{Context, Result};

/// A list of globs to allow and a list to deny. Denial wins, and an empty allow list allows all.
#[derive(Debug, Clone, Default)]
pub struct ToolFilter {
    allowed: Vec<GlobMatcher>,
    denied: Vec<GlobMatcher>,
}

impl ToolFilter {
    /// Each value holds globs separated by commas.
    pub fn new<'a>(
        allowed: impl IntoIterator<Item = &'a str>,
        denied: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        Ok(Self { allowed: compile(allowed)?, denied: compile(denied)? })
    }

    /// Whether the tool of this name gets through.
    pub fn passes(&self, name: &str) -> bool {
        let any = |globs: &[GlobMatcher]| globs.iter().any(|glob| glob.is_match(name));
        (self.allowed.is_empty() || any(&self.allowed)) && !any(&self.denied)
    }

    /// A glob that fits none of `names`, and so is probably misspelt.
    pub fn idle_glob(&self, names: &[&str]) -> Option<&str> {
        let mut globs = self.allowed.iter().chain(&self.denied);
        globs.find(|glob| !names.iter().any(|name| glob.is_match(name))).map(|glob| glob.glob().glob())
    }
}

fn compile<'a>(lists: impl IntoIterator<Item = &'a str>) -> Result<Vec<GlobMatcher>> {
    let one = |glob: &str| Ok(glob::compile(glob.trim(), false).context(|| "invalid tool pattern")?.compile_matcher());
    lists.into_iter().flat_map(|list| list.split(',')).map(one).collect()
}
