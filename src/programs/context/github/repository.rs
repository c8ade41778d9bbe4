//! Which repository on GitHub a workdir belongs to.
//!
//! Invariant: no argument of a call chooses it, only the settings or the Git configuration, which is protected.

use std::env;
use std::fmt::{self, Display};
use std::path::Path;

use crate::error::{Context, Error, Result};
use crate::files::Location;
use crate::policy::{Grants, Permit, Restrictions};
use crate::programs::context::workspace::Workspace;
use crate::sandbox::parse_git_config;

const USUAL_HOST: &str = "github.com";
const NO_REMOTE: &str =
    "found no Git remote on GitHub at the top of the workdir; the owner can set github_repo = OWNER/NAME";
/// In the order in which gh prefers them.
const USUAL_REMOTES: [&str; 3] = ["upstream", "github", "origin"];

/// Its parts have only characters that mean nothing in a URL's path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub host: String,
    /// `OWNER/NAME`, in lower case.
    pub path: String,
}

impl Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host == USUAL_HOST { f.write_str(&self.path) } else { write!(f, "{}/{}", self.host, self.path) }
    }
}

impl Repository {
    /// From `[HOST/]OWNER/NAME`.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.to_ascii_lowercase();
        let is_name = |part: &&str| {
            part.contains(|c| c != '.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.split('/').collect::<Vec<_>>()[..] {
            [owner, name] if [owner, name].iter().all(is_name) => Ok(Self { host: USUAL_HOST.into(), path: text }),
            [host, owner, name] if [host, owner, name].iter().all(is_name) => {
                Ok(Self { host: host.into(), path: format!("{owner}/{name}") })
            }
            _ => bail!("write OWNER/NAME or HOST/OWNER/NAME"),
        }
    }

    pub fn of(workspace: &Workspace) -> Result<Self> {
        if let Some(configured) = &workspace.memory.repository {
            return Ok(configured.clone());
        }
        // A prompt must name the repository, so this look comes before it, as a preview does.
        let look = Permit::new(Grants::from(["workdir-read"]), Restrictions::default());
        let read = |path: &Path| workspace.read(&look, &Location(path.into()));
        let mut directory = workspace.locate(".git")?.0;
        // In a worktree or submodule, `.git` is a file that leads to the directory, which may lead on.
        if let Some(target) = read(&directory).ok().flatten().as_ref().and_then(|text| text.strip_prefix("gitdir:")) {
            directory = directory.with_file_name(target.trim());
            directory.push(read(&directory.join("commondir")).ok().flatten().unwrap_or_default().trim());
        }
        let config = read(&directory.join("config")).context(|| format!("{NO_REMOTE}. The cause"))?.unwrap_or_default();
        Self::of_remotes(&parse_git_config(&config), env::var("GH_HOST").ok().as_deref())
            .ok_or_else(|| Error::new(NO_REMOTE))
    }

    /// Only hosts known to be GitHub count, since gh would send any other its token for enterprises.
    fn of_remotes(config: &[(String, String)], other_host: Option<&str>) -> Option<Self> {
        let value = |key: String| config.iter().rfind(|(name, _)| *name == key).map(|(_, value)| &**value);
        let remotes = config.iter().filter_map(|(key, url)| {
            let remote = key.strip_prefix("remote.")?.strip_suffix(".url")?;
            let is_github = |it: &Self| {
                [Some(USUAL_HOST), other_host].iter().flatten().any(|host| it.host.eq_ignore_ascii_case(host))
            };
            let own = Self::of_url(url).filter(is_github)?;
            let chosen = value(format!("remote.{remote}.gh-resolved"));
            let named = chosen
                .filter(|path| *path != "base")
                .and_then(|path| Self::parse(&format!("{}/{path}", own.host)).ok());
            let rank = USUAL_REMOTES.iter().position(|usual| *usual == remote).unwrap_or(USUAL_REMOTES.len());
            Some(((chosen.is_none(), rank), named.unwrap_or(own)))
        });
        remotes.min_by_key(|(order, _)| *order).map(|(_, repository)| repository)
    }

    fn of_url(url: &str) -> Option<Self> {
        let (authority, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => url.split_once(':')?,
        };
        let host = authority.rsplit('@').next()?.split(':').next()?;
        let host = ["ssh.", "www."].iter().find_map(|start| host.strip_prefix(start)).unwrap_or(host);
        let path = path.trim_matches('/');
        path.contains('/')
            .then(|| Self::parse(&format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path))).ok())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remote_is_the_one_that_gh_would_choose() {
        let remote = |name: &str, url: &str| format!("[remote \"{name}\"]\n\turl = {url}\n");
        let (fork, main) =
            (remote("origin", "git@github.com:Me/x.git"), remote("upstream", "https://u:p@github.com/o/x/"));
        for (config, expected) in [
            (fork.clone(), Some("me/x")),
            (fork.clone() + &main, Some("o/x")),
            (format!("{fork}gh-resolved = base\n{main}"), Some("me/x")),
            (format!("{fork}gh-resolved = a/b\n"), Some("a/b")),
            (remote("x", "ssh://git@ssh.github.com:443/o/x.git"), Some("o/x")),
            (remote("x", "https://git.example/o/x"), Some("git.example/o/x")),
            (remote("origin", "https://other.example/o/x"), None),
            (remote("origin", "https://github.com/o/.."), None),
        ] {
            let found = Repository::of_remotes(&parse_git_config(&config), Some("git.example"));
            assert_eq!(found.map(|it| it.to_string()).as_deref(), expected, "{config}");
        }
    }
}
