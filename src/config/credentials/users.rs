//! Managed users: the `user.NAME = GENERATION` lines of global.ini.
//!
//! Invariant: a generation only grows, so a revoked token never comes back. An edit changes one line.

use std::collections::BTreeMap;
use std::path::Path;

use crate::config::{Layer, Settings, ini};
use crate::error::Result;
use crate::text::{escape, line_end, names};

/// The user who exists without an entry.
pub const DEFAULT: &str = "default";

const MAX_GENERATION_CHARS: usize = 17;

/// One entry, or the one that is implied for [`DEFAULT`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    /// What follows `user.`.
    pub name: String,
    /// The kind of section that holds the entry.
    pub scope: Layer,
    /// Positive if enabled, negative if revoked.
    pub generation: i64,
}

impl User {
    fn implied() -> Self {
        Self { name: DEFAULT.into(), scope: Layer::Global, generation: 1 }
    }

    fn parse(name: &str, generation: &str, scope: Layer) -> Result<Self> {
        check_name(name)?;
        let number = generation.parse::<i64>().ok().filter(|number| *number != 0 && number.to_string() == generation);
        match number.filter(|_| generation.len() <= MAX_GENERATION_CHARS) {
            Some(generation) => Ok(Self { name: name.into(), scope, generation }),
            None => bail!("a generation is a whole number such as 1, or -1 for a revoked user"),
        }
    }

    /// Whether the user's token is accepted.
    pub fn is_enabled(&self) -> bool {
        self.generation > 0
    }

    /// `SCOPE:NAME`, which `match.user` tests. It stays when the token changes.
    pub fn principal(&self) -> String {
        format!("{}:{}", self.scope.word(), self.name)
    }
}

fn check_name(name: &str) -> Result<()> {
    let continues = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') || !name.chars().all(continues) {
        bail!("\"{}\" is not a user name: start with a letter or _, then add digits or - too", escape::line(name));
    }
    Ok(())
}

/// The entries in force for one process: the default user first, then by name.
pub(super) fn in_force(settings: &Settings) -> Result<Vec<User>> {
    let mut users = vec![User::implied()];
    for (name, setting) in settings.family("user") {
        match User::parse(name, &setting.value, setting.layer).map_err(|why| setting.invalid(why))? {
            user if name == DEFAULT => users[0] = user,
            user => users.push(user),
        }
    }
    Ok(users)
}

/// A section that may hold users: its kind and its name, which is empty for `[global]`.
pub type Section<'a> = (Layer, &'a str);

/// What stands between a section's brackets.
pub fn title((layer, name): Section) -> String {
    format!("{} {name}", layer.word()).trim_end().into()
}

/// The users of every section of one file.
pub struct Directory<'a> {
    text: &'a str,
    /// With the line of the entry that counts; the implied user has none.
    entries: BTreeMap<(Section<'a>, &'a str), (User, Option<usize>)>,
    last_lines: BTreeMap<Section<'a>, usize>,
}

impl<'a> Directory<'a> {
    /// Reads the text of `file`.
    pub fn parse(text: &'a str, file: &Path) -> Result<Self> {
        let mut entries = BTreeMap::from([(((Layer::Global, ""), DEFAULT), (User::implied(), None))]);
        let mut last_lines = BTreeMap::new();
        for found in ini::parse(text, file)? {
            let Some(section) = Layer::of_section(&found, file)? else { continue };
            last_lines.insert(section, found.last_line());
            for entry in &found.entries {
                let Some((family, name)) = entry.key.split_once('.') else { continue };
                if family.eq_ignore_ascii_case("user") {
                    let user = User::parse(name, entry.value, section.0)
                        .map_err(|why| error!("{}:{}: {why}", file.display(), entry.line))?;
                    entries.insert((section, name), (user, Some(entry.line)));
                }
            }
        }
        Ok(Self { text, entries, last_lines })
    }

    /// Every entry with its section, widest sections first.
    pub fn all(&self) -> impl Iterator<Item = (Section<'a>, &User)> {
        self.entries.iter().map(|((section, _), (user, _))| (*section, user))
    }

    /// The file's text with `name` enabled in `section`, under a new token.
    pub fn with_created(&self, section: Section, name: &str) -> Result<String> {
        check_name(name)?;
        let generation = match self.entries.get(&(section, name)) {
            Some((user, _)) if user.is_enabled() => {
                bail!("user {name} is already enabled in [{}]; for a new token, revoke the user first", title(section))
            }
            Some((user, _)) => 1 - user.generation,
            None => 1,
        };
        self.with_entry(section, name, generation)
    }

    /// The file's text with `name` revoked in `section`.
    pub fn with_revoked(&self, section: Section, name: &str) -> Result<String> {
        let namesakes = || self.all().filter(|(_, user)| user.name == name);
        let generation = match self.entries.get(&(section, name)) {
            Some((user, _)) => -user.generation.abs(),
            None if namesakes().any(|(wider, _)| wider.0 < section.0) => -1,
            None => {
                let hint = match namesakes().next() {
                    Some(((layer, owner), _)) => format!("try --{} {}", layer.word(), escape::line(owner)),
                    None => names::suggest(name, self.all().map(|(_, user)| user.name.as_str())),
                };
                bail!("there is no user {} in [{}]; {hint}", escape::line(name), title(section))
            }
        };
        self.with_entry(section, name, generation)
    }

    fn with_entry(&self, section: Section, name: &str, generation: i64) -> Result<String> {
        // The sign that a later revocation adds must fit too.
        User::parse(name, &(-generation.abs()).to_string(), section.0)?;
        let entry = format!("user.{name} = {generation}");
        let mut lines: Vec<String> = self.text.split_inclusive('\n').map(String::from).collect();
        let end = line_end(self.text);
        match (self.entries.get(&(section, name)).and_then(|(_, line)| *line), self.last_lines.get(&section)) {
            (Some(line), _) => lines[line - 1] = format!("{entry}{end}"),
            (None, Some(last)) => {
                let gap = if lines[last - 1].ends_with('\n') { "" } else { end };
                lines.insert(*last, format!("{gap}{entry}{end}"));
            }
            (None, None) => return Ok(ini::append(self.text, &format!("[{}]\n{entry}\n", title(section)))),
        }
        Ok(lines.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GLOBAL: Section = (Layer::Global, "");
    const CODE: Section = (Layer::Instance, "code");

    fn read(text: &str) -> Directory<'_> {
        Directory::parse(text, Path::new("g.ini")).unwrap()
    }

    #[test]
    fn creating_changes_one_line_and_never_reuses_a_generation() {
        for (before, section, after) in [
            ("", GLOBAL, "[global]\nuser.a = 1\n"),
            ("# c\r\n[global]\r\nx=1", GLOBAL, "# c\r\n[global]\r\nx=1\r\nuser.a = 1\r\n"),
            ("[global]\n\n# c\n[instance code]\n", GLOBAL, "[global]\nuser.a = 1\n\n# c\n[instance code]\n"),
            ("user.a=1\nUser.a=-4\n; c", GLOBAL, "user.a=1\nuser.a = 5\n; c"),
            ("user.a=7\n", CODE, "user.a=7\n\n[instance code]\nuser.a = 1\n"),
        ] {
            assert_eq!(read(before).with_created(section, "a").unwrap(), after);
        }
        assert!(read("").with_created(GLOBAL, DEFAULT).is_err());
        assert!(read("").with_created(GLOBAL, "a\nsecret").is_err());
        assert!(read("user.a=-9999999999999999").with_created(GLOBAL, "a").is_err());
    }

    #[test]
    fn revoking_needs_a_user_in_reach() {
        assert_eq!(read("user.a=3").with_revoked(GLOBAL, "a").unwrap(), "user.a = -3\n");
        assert_eq!(read("").with_revoked(CODE, DEFAULT).unwrap(), "[instance code]\nuser.default = -1\n");
        let refused = read("[instance code]\nuser.a=1").with_revoked(GLOBAL, "a").unwrap_err();
        assert_eq!(refused.message(), "there is no user a in [global]; try --instance code");
    }

    #[test]
    fn only_plain_numbers_are_generations() {
        for generation in ["0", "-0", "01", "+1", "1.0", "", "yes", "123456789012345678"] {
            assert!(User::parse("a", generation, Layer::Global).is_err(), "{generation}");
        }
    }
}
