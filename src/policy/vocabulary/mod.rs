//! The actions, grants and dimensions that a server's rules may name.

mod broker;
mod context;
mod fs;
mod http;
mod imap;
pub mod literal;
mod vim;
mod webbrowser;

pub use broker::BROKER;
pub use context::CONTEXT;
pub use fs::FS;
pub use http::HTTP;
pub use imap::IMAP;
pub use vim::VIM;
pub use webbrowser::WEBBROWSER;

use std::path::Path;

use super::{Grants, Hosts, Rule};
use crate::error::{Context, Result};
use crate::text::{escape, names};

/// Sets of hosts are compared pair by pair.
const MOST_GRANTS: usize = 256;

/// A sandbox privilege.
#[derive(Debug, Clone, Copy)]
pub struct Grant {
    /// As written in rules.
    pub name: &'static str,
    /// What it opens, in words for a prompt.
    pub description: &'static str,
    /// The grants that come with it.
    pub implies: &'static [&'static str],
}

/// One server's words. A rule that uses another is invalid, since it could never match.
#[derive(Debug, Clone, Copy)]
pub struct Vocabulary {
    /// Each action and what it covers. If empty, any name is an action.
    pub actions: &'static [(&'static str, &'static str)],
    /// The grants.
    pub grants: &'static [Grant],
    /// The dimensions beside `user`. If empty, any name is a dimension.
    pub dimensions: &'static [&'static str],
    /// Whether an action that is not listed is read in capitals, however it is written.
    pub upper_case_actions: bool,
    /// Spells a literal value of any dimension but `user` as requests do, or says why none could have it.
    pub normal_form: fn(&str) -> Result<String>,
    /// Fails if no request could pass a rule's test of this dimension. Allowances are not checked: their miss is safe.
    pub check_test: fn(&Rule, &str) -> Result<()>,
}

/// For a server that has no sandbox and declares nothing.
pub const OPEN: Vocabulary = Vocabulary {
    actions: &[],
    grants: &[],
    dimensions: &[],
    upper_case_actions: false,
    normal_form: literal::any,
    check_test: |_, _| Ok(()),
};

const fn grant(name: &'static str, implies: &'static [&'static str], description: &'static str) -> Grant {
    Grant { name, description, implies }
}

const ONE_HOST: Grant = grant(
    "network:HOST[:PORT]",
    &[],
    "Reach that host alone, through an HTTP proxy; *.DOMAIN stands for its subdomains",
);

/// By the first word of a profile.
const OF_PROGRAM: [(&str, &Vocabulary); 7] = [
    ("context", &CONTEXT),
    ("vim", &VIM),
    ("webbrowser", &WEBBROWSER),
    ("fs", &FS),
    ("http", &HTTP),
    ("imap", &IMAP),
    ("multibroker", &BROKER),
];

impl Vocabulary {
    /// The words of whoever reads `file`. One that is named after no profile may use the grants of mcp-fs.
    pub fn of_file(file: &Path) -> &'static Self {
        let profile = file.file_stem().unwrap_or_default().to_string_lossy();
        let known = OF_PROGRAM.iter().find(|(program, _)| profile.split_once('-').is_some_and(|it| it.0 == *program));
        known.map_or(&Self { grants: FS.grants, ..OPEN }, |(_, vocabulary)| vocabulary)
    }

    /// The proper spelling of a grant. Where there is `network`, there is `network:HOST[:PORT]` too.
    pub fn grant(&self, name: &str) -> Result<String> {
        let find = |name: &str| self.grants.iter().find(|grant| grant.name.eq_ignore_ascii_case(name));
        if let Some(hosts) = Hosts::of_grant(name).filter(|_| find("network").is_some()) {
            return hosts.map(|hosts| hosts.grant()).context(|| "the grant network:HOST");
        }
        let known = find(name).map(|grant| grant.name.into());
        known.ok_or_else(|| unknown("grant", name, self.grants.iter().map(|grant| grant.name)))
    }

    /// The grants as a manual lists them, with the form for one host after `network`.
    pub fn listed_grants(&self) -> impl Iterator<Item = &'static Grant> {
        self.grants.iter().flat_map(|grant| [grant].into_iter().chain((grant.name == "network").then_some(&ONE_HOST)))
    }

    /// The set of these grants.
    pub fn grants<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Grants> {
        let grants: Grants = names.into_iter().map(|name| self.grant(name.trim())).collect::<Result<_>>()?;
        if grants.iter().count() > MOST_GRANTS {
            bail!("there are more than {MOST_GRANTS} grants; name domains, as in network:*.example.org");
        }
        Ok(grants)
    }

    /// What a grant opens, in words for a prompt.
    pub fn describe_grant(&self, name: &str) -> Option<String> {
        let listed = self.grants.iter().find(|grant| grant.name == name).map(|grant| grant.description.into());
        listed.or_else(|| Some(Hosts::of_grant(name)?.ok()?.describe()))
    }

    /// The set of the grants in a list with commas, which may be empty.
    pub fn parse_grants(&self, list: &str) -> Result<Grants> {
        self.grants(list.split(',').filter(|name| !name.trim().is_empty()))
    }

    /// `grants` and all that they imply.
    pub fn closure(&self, grants: &Grants) -> Grants {
        let mut closure = Grants::default();
        let mut open: Vec<&str> = grants.iter().collect();
        while let Some(name) = open.pop() {
            if closure.insert(name) {
                open.extend(self.grants.iter().filter(|grant| grant.name == name).flat_map(|grant| grant.implies));
            }
        }
        closure
    }

    /// The proper spelling of an action.
    pub fn action(&self, name: &str) -> Result<String> {
        let known = || self.actions.iter().map(|(action, _)| *action);
        match known().find(|action| action.eq_ignore_ascii_case(name)) {
            Some(action) => Ok(action.into()),
            None if self.upper_case_actions => Ok(name.to_ascii_uppercase()),
            None if self.actions.is_empty() => Ok(name.into()),
            None => Err(unknown("action", name, known())),
        }
    }

    /// What an action covers, in words for a prompt.
    pub fn describe_action(&self, name: &str) -> Option<&'static str> {
        self.actions.iter().find(|(action, _)| *action == name).map(|(_, description)| *description)
    }

    /// A literal value of `dimension`, as a request would have it.
    pub fn literal(&self, dimension: &str, value: &str) -> Result<String> {
        if dimension == "user" { literal::any(value) } else { (self.normal_form)(value) }
    }

    /// Fails if `rule`, which denies or asks, tests `dimension` for what no request has.
    pub(super) fn check_reach(&self, rule: &Rule, dimension: &str) -> Result<()> {
        if dimension == "user" && !rule.dimensions[dimension].may_start_with(&["global:", "program:", "instance:"]) {
            bail!("write SCOPE:NAME, such as global:ann, as `anyevent-mcp list-users` shows it");
        }
        (self.check_test)(rule, dimension)
    }

    /// Checks the name of a dimension.
    pub fn dimension(&self, name: &str) -> Result<()> {
        let known = || self.dimensions.iter().copied().chain(["user"]);
        let well_formed = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '-');
        if known().any(|known| known == name) || (self.dimensions.is_empty() && well_formed) {
            return Ok(());
        }
        Err(unknown("dimension", name, known()))
    }
}

fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> crate::error::Error {
    error!("unknown {kind} \"{}\"; {}", escape::shortened(name, 60), names::suggest(name, known))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wider_grants_imply_narrower_ones_and_nothing_else() {
        let closure = |list| FS.closure(&FS.parse_grants(list).unwrap()).to_string();
        assert_eq!(closure("world-read"), "all-workdirs-read,homedir-read,workdir-read,world-read");
        assert_eq!(closure(" SSH-agent, workdir-write,"), "network,ssh-agent,workdir-read,workdir-write");
        assert_eq!(closure(""), "");
    }
}
