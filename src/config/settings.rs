//! The settings in force for one process: global.ini by section, then the command line.
//!
//! Invariant: a key that would do nothing is an error that says where it stands.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;

use super::keys::{self, Key};
use super::{ini, store};
use crate::error::{Context, Error, Result};
use crate::text::{escape, names};

/// A kind of section. A later one overrides an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    /// `[global]`
    Global,
    /// `[program NAME]`
    Program,
    /// `[instance NAME]`, and the command line.
    Instance,
    /// `[client NAME]`
    Client,
}

impl Layer {
    const ALL: [Self; 4] = [Self::Global, Self::Program, Self::Instance, Self::Client];

    /// The first word of the section's name.
    pub fn word(self) -> &'static str {
        ["global", "program", "instance", "client"][self as usize]
    }

    /// The layer and name of a section, or nothing for one that is not ours.
    pub fn of_section<'a>(section: &ini::Section<'a>, file: &Path) -> Result<Option<(Self, &'a str)>> {
        let (word, name) = section.name.split_once(char::is_whitespace).unwrap_or((section.name, ""));
        let word = if word.is_empty() { "global" } else { word };
        let Some(meant) = names::nearest(word, Self::ALL.map(Self::word)) else { return Ok(None) };
        let layer = Self::ALL.into_iter().find(|layer| layer.word() == meant).expect("one of the candidates");
        if !word.eq_ignore_ascii_case(meant) || name.is_empty() != (layer == Self::Global) {
            let (found, place) = (escape::line(section.name), file.display());
            bail!("{place}:{}: unknown section [{found}]; did you mean {}?", section.line, layer.header());
        }
        Ok(Some((layer, name.trim_start())))
    }

    fn header(self) -> String {
        format!("[{}{}]", self.word(), if self == Self::Global { "" } else { " NAME" })
    }
}

/// Fails if a section that would be skipped is one of `wanted`, misspelt: `[mcp-fs]`, `[instance "code"]`.
fn check_foreign(
    section: &ini::Section,
    found: Option<(Layer, &str)>,
    wanted: &[(Layer, &str)],
    file: &Path,
) -> Result<()> {
    // Another instance or program may have any plain name, however near to ours.
    if found.is_some_and(|(_, name)| name.chars().all(|c| c.is_alphanumeric() || "_-.@+".contains(c))) {
        return Ok(());
    }
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    for (layer, name) in wanted {
        let title = format!("{} {name}", layer.word());
        if [letters(&title), letters(name)].contains(&letters(section.name)) {
            let (found, place) = (escape::line(section.name), file.display());
            bail!("{place}:{}: unknown section [{found}]; did you mean [{}]?", section.line, escape::line(&title));
        }
    }
    Ok(())
}

/// One value and where it came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    /// Such as `mount.opt`.
    pub key: String,
    /// Trimmed. Empty cancels an inherited value.
    pub value: String,
    /// `FILE:LINE`, or the option that set it.
    pub origin: String,
    /// The kind of section that holds it.
    pub layer: Layer,
}

impl Setting {
    /// An error that names this setting and its origin.
    pub fn invalid(&self, why: impl Display) -> Error {
        let likely_cause = ini::check_bare(&self.value).err().map_or(String::new(), |cause| format!(" ({cause})"));
        error!("{}: {}: {why}{likely_cause}", self.origin, escape::line(&self.key))
    }

    /// The items of a value that is separated by commas.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

/// Keys and the values that won.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    values: BTreeMap<String, Setting>,
    own_keys: &'static [&'static [Key]],
}

impl Settings {
    /// Reads `[global]` and the named sections of `file`. `own_keys` are known beside those of our programs.
    pub fn load(file: &Path, sections: &[(Layer, &str)], own_keys: &'static [&'static [Key]]) -> Result<Self> {
        Self::parse(&store::read(file)?, file, sections, own_keys)
    }

    /// As [`load`](Self::load), from text.
    pub fn parse(
        text: &str,
        file: &Path,
        sections: &[(Layer, &str)],
        own_keys: &'static [&'static [Key]],
    ) -> Result<Self> {
        let mut settings = Self { values: BTreeMap::new(), own_keys };
        for section in ini::parse(text, file)? {
            let found = Layer::of_section(&section, file)?;
            let Some((layer, _)) = found.filter(|found| found.0 == Layer::Global || sections.contains(found)) else {
                check_foreign(&section, found, sections, file)?;
                continue;
            };
            for entry in &section.entries {
                let origin = format!("{}:{}", file.display(), entry.line);
                if settings.insert(entry.key, entry.value, origin.clone(), layer)?.is_bare {
                    ini::check_bare(entry.value).context(|| format!("{origin}: {}", escape::line(entry.key)))?;
                }
            }
        }
        Ok(settings)
    }

    /// Overrides an instance key for this process. `origin` names the option.
    pub fn set(&mut self, key: &str, value: &str, origin: &str) -> Result<()> {
        self.insert(key.trim(), value.trim(), origin.into(), Layer::Instance).map(drop)
    }

    /// Returns the key's row in the table.
    fn insert(&mut self, typed: &str, value: &str, origin: String, layer: Layer) -> Result<&'static Key> {
        let known = || keys::ALL.iter().chain(self.own_keys).copied().flatten();
        let Some((row, key)) = known().find_map(|row| Some((row, row.canonical(typed)?))) else {
            let family = |name: &'static str| name.split('.').next().unwrap_or(name);
            let near = names::nearest(typed.split('.').next().unwrap_or(typed), known().map(|row| family(row.name)));
            let hint = match known().find(|row| Some(family(row.name)) == near) {
                Some(row) => format!("did you mean {}?", row.name),
                None => "the manual page lists the settings".into(),
            };
            bail!("{origin}: unknown setting {}; {hint}", escape::shortened(typed, 40));
        };
        let setting = Setting { key: key.clone(), value: value.into(), origin, layer };
        if !row.layers.contains(&layer) {
            let headers: Vec<_> = row.layers.iter().map(|layer| layer.header()).collect();
            return Err(setting.invalid(format!("it has no effect here; put it in {}", headers.join(" or "))));
        }
        if self.values.get(&key).is_none_or(|earlier| earlier.layer <= layer) {
            self.values.insert(key, setting);
        }
        Ok(row)
    }

    /// The setting `key`, unless it is missing or empty.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.values.get(key).filter(|setting| !setting.value.is_empty())
    }

    /// The value of `key`, unless it is missing or empty.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(|setting| setting.value.as_str())
    }

    /// Each `FAMILY.LABEL` with its label, in key order. Empty values are included.
    pub fn family<'a>(&'a self, family: &'a str) -> impl Iterator<Item = (&'a str, &'a Setting)> {
        self.values
            .iter()
            .filter_map(move |(key, setting)| Some((key.strip_prefix(family)?.strip_prefix('.')?, setting)))
    }

    /// A whole number within `range`.
    pub fn number(&self, key: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let read = |setting: &Setting| {
            let number = setting.value.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| {
                setting.invalid(format!("give a whole number from {} to {}", range.start(), range.end()))
            })
        };
        self.get(key).map(read).transpose()
    }

    /// True or false.
    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        let read = |setting: &Setting| match setting.value.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(setting.invalid("give true or false")),
        };
        self.get(key).map(read).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings> {
        Settings::parse(text, Path::new("g.ini"), &[(Layer::Program, "mcp-fs"), (Layer::Instance, "code")], &[])
    }

    #[test]
    fn the_narrower_section_wins_wherever_it_stands() {
        let text = "call_wait=1\n[Instance  code]\nCall_Wait=3\nmount.A=\n[program mcp-fs]\ncall_wait=2\nmount.A=x\n";
        let settings = parse(&format!("{text}[program other]\nwhatever=1\n[notes]\nx=1")).unwrap();
        assert_eq!(settings.number("call_wait", 0..=9), Ok(Some(3)));
        assert_eq!(settings.get("mount.A"), None);
        assert_eq!(settings.family("mount").map(|(label, _)| label).collect::<Vec<_>>(), ["A"]);
    }

    #[test]
    fn what_would_do_nothing_is_refused() {
        for (text, message) in [
            ("[instance code]\nmuont.x=1", "g.ini:2: unknown setting muont.x; did you mean mount.LABEL?"),
            ("[instanse code]", "g.ini:1: unknown section [instanse code]; did you mean [instance NAME]?"),
            ("[mcp-fs]", "g.ini:1: unknown section [mcp-fs]; did you mean [program mcp-fs]?"),
            ("[instance \"code\"]", "g.ini:1: unknown section [instance \"code\"]; did you mean [instance code]?"),
            ("[instance code]\nhide.x='*.pem'", "g.ini:2: hide.x: quotes would be part of the value; leave them out"),
            (
                "[instance code]\nhide.x=*.pem #keys",
                "g.ini:2: hide.x: a trailing comment would be part of the value; put it on a line of its own",
            ),
            ("hide.x=1", "g.ini:1: hide.x: it has no effect here; put it in [program NAME] or [instance NAME]"),
        ] {
            assert_eq!(parse(text).unwrap_err().message(), message);
        }
    }
}
