//! Reads and rewrites the account file, `imap/NAME.ini`.
//!
//! Invariant: a change keeps the owner's comments, order, spacing and line ends.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Entries, REFRESH_TOKEN};
use crate::config::{ini, store};
use crate::error::{Context, Result};
use crate::net::oauth::{Client, Format, Tokens};
use crate::server::Startup;
use crate::text::line_end;

/// The file of one instance's account.
#[derive(Clone)]
pub struct AccountFile {
    /// Where it is.
    pub path: PathBuf,
    instance: String,
}

impl AccountFile {
    /// The file that `--name` selects.
    pub fn of(Startup { dirs, instance, .. }: &Startup) -> Self {
        Self { path: dirs.config.join(format!("imap/{instance}.ini")), instance: instance.clone() }
    }

    /// The start of the command that writes it.
    pub fn login_command(&self) -> String {
        format!("mcp-imap --name {} login", self.instance)
    }

    /// What it holds now, unless it is missing or empty.
    pub fn read(&self) -> Result<Option<Entries>> {
        Ok(Some(self.parse(&store::read(&self.path)?)?).filter(|entries| !entries.0.is_empty()))
    }

    fn parse(&self, text: &str) -> Result<Entries> {
        let mut entries = Entries::default();
        for section in ini::parse(text, &self.path)? {
            if !section.name.is_empty() && !section.name.eq_ignore_ascii_case("account") {
                bail!("{}:{}: the only section is [account]", self.path.display(), section.line);
            }
            for entry in section.entries {
                entries.add(entry.key, entry.value).context(|| format!("{}:{}", self.path.display(), entry.line))?;
            }
        }
        Ok(entries)
    }

    /// Makes it hold just `entries`, for its owner's eyes only. Comments and the order of keys stay.
    pub fn write(&self, entries: &Entries) -> Result<()> {
        store::update(&self.path, |old| {
            let private = fs::set_permissions(&self.path, Permissions::from_mode(0o600));
            private.context(|| format!("cannot protect {}", self.path.display()))?;
            Ok(self.rewritten(old, entries))
        })
    }

    /// Invalid lines are dropped, so that a login also mends a broken file.
    fn rewritten(&self, old: &str, entries: &Entries) -> String {
        let (mut text, mut unwritten, mut has_begun) = (String::new(), entries.0.clone(), false);
        for line in old.split_inclusive('\n') {
            let Ok(sections) = ini::parse(line, &self.path) else { continue };
            let kept = match sections.first().map(|section| (section.name, section.entries.first())) {
                None => Some(line.into()),
                Some((_, Some(entry))) => unwritten.remove(entry.key).map(|value| with_value(line, &value)),
                Some((name, None)) => name.eq_ignore_ascii_case("account").then(|| line.into()),
            };
            has_begun |= kept.is_some() && !sections.is_empty();
            text.extend(kept);
        }
        let end = line_end(old);
        if !text.is_empty() && !text.ends_with('\n') {
            text += end;
        }
        let header = (!has_begun).then(|| format!("[account]{end}"));
        text.extend(header.into_iter().chain(unwritten.iter().map(|(key, value)| format!("{key} = {value}{end}"))));
        text
    }
}

/// A `key = value` line with another value, and the same spacing and line end.
fn with_value(line: &str, value: &str) -> String {
    let (key, old) = line.split_once('=').unwrap_or((line, ""));
    format!("{key}={}", old.replacen(old.trim(), value, 1))
}

/// The refresh token in the file of the account that `entries` describe.
pub struct SavedLogin {
    pub file: AccountFile,
    pub entries: Entries,
}

impl Format for SavedLogin {
    fn load(&self, text: &str) -> Result<(Client, Tokens)> {
        let now = self.file.parse(text)?;
        if !now.same_account(&self.entries) {
            bail!("the account was changed just now; call again");
        }
        Ok((now.oauth_client()?, Tokens { refresh: now.secret(REFRESH_TOKEN)?, ..Tokens::default() }))
    }

    fn save(&self, text: &str, tokens: &Tokens) -> Result<String> {
        let token = STANDARD.encode(tokens.refresh.as_deref().unwrap_or_default());
        let renew = |line: &str| match line.split_once('=') {
            Some((key, _)) if key.trim_start_matches('\u{FEFF}').trim() == REFRESH_TOKEN => with_value(line, &token),
            _ => line.into(),
        };
        Ok(text.split_inclusive('\n').map(renew).collect())
    }

    fn remedy(&self) -> String {
        format!("the owner must sign in again with: {}", self.file.login_command())
    }
}
