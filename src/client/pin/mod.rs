//! Pins: what a server's tools looked like when its owner reviewed them, and which of them may be used since.
//!
//! Invariant: a pin or its rules count only if nobody but their owner can write them.

mod load;
mod rules;
mod schema;

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub use load::{Registered, Report};
use nix::unistd::geteuid;
pub use rules::{Class, Rule, template};
pub use schema::walk;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::{Dirs, store};
use crate::error::{Context, Result};
use crate::sys::clock;
use crate::text::{escape, hex};

const VERSION: u32 = 1;
const MAX_TOOLS: usize = 1000;

/// The two files of a prefix.
#[derive(Debug, Clone)]
pub struct Files {
    /// The child's prefix.
    pub prefix: String,
    /// What was pinned.
    pub manifest: PathBuf,
    /// How the owner has classified it.
    pub rules: PathBuf,
}

/// Their contents at one moment. A missing file has none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Texts {
    /// Of the manifest.
    pub manifest: Option<String>,
    /// Of the rules.
    pub rules: Option<String>,
}

impl Files {
    /// Those of `prefix`, which need not exist.
    pub fn of(dirs: &Dirs, prefix: &str) -> Self {
        let file = |ending| dirs.config.join(format!("pins/{prefix}.{ending}"));
        Self { prefix: prefix.into(), manifest: file("json"), rules: file("rules.json") }
    }

    /// Reads both.
    pub fn read(&self) -> Result<Texts> {
        Ok(Texts { manifest: read_trusted(&self.manifest)?, rules: read_trusted(&self.rules)? })
    }
}

fn read_trusted(file: &Path) -> Result<Option<String>> {
    let failed = || format!("cannot read {}", file.display());
    let opened = match OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.context(failed)?,
    };
    let facts = opened.metadata().context(failed)?;
    if !facts.is_file() || facts.uid() != geteuid().as_raw() || facts.mode() & 0o022 != 0 {
        let (file, owner, mode) = (file.display(), facts.uid(), facts.mode() & 0o7777);
        bail!(
            "{file} (owner {owner}, mode {mode:04o}) must be a regular file of yours that only you can write; chmod go-w it"
        );
    }
    let text = store::read_opened(&opened, file)?;
    Ok(Some(text.trim_start_matches('\u{FEFF}').into()))
}

/// The tools of one server, as they were offered.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(default)]
    version: u32,
    server: String,
    /// When.
    pub pinned_at: String,
    /// By name.
    pub tools: BTreeMap<String, Pinned>,
}

/// One tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pinned {
    name: String,
    /// What the model reads.
    #[serde(default)]
    pub description: String,
    /// Its arguments.
    pub input_schema: Value,
    schema_hash: String,
    description_hash: String,
    /// The server's hints. They are not hashed.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub annotations: Value,
}

impl Manifest {
    /// The manifest of the entries of `tools/list`.
    pub fn of(server: &str, listed: &[Value]) -> Result<Self> {
        if listed.len() > MAX_TOOLS {
            bail!("the server lists {} tools, and at most {MAX_TOOLS} can be pinned", listed.len());
        }
        let mut tools = BTreeMap::new();
        for tool in listed {
            let name = tool["name"].as_str().ok_or_else(|| error!("the server lists a tool without a name"))?;
            let description = tool["description"].as_str().unwrap_or_default();
            let pinned = Pinned {
                name: name.into(),
                description: description.into(),
                input_schema: tool["inputSchema"].clone(),
                schema_hash: hash(&tool["inputSchema"]),
                description_hash: hash(&description.into()),
                annotations: tool["annotations"].clone(),
            };
            if tools.insert(name.to_owned(), pinned).is_some() {
                bail!("the server lists the tool {} twice", escape::shortened(name, 80));
            }
        }
        Ok(Self { version: VERSION, server: server.into(), pinned_at: clock::rfc3339(clock::now()), tools })
    }

    /// Reads the manifest of `files`.
    pub fn parse(text: &str, files: &Files) -> Result<Self> {
        let file = files.manifest.display();
        let manifest: Self =
            serde_json::from_str(text).context(|| format!("{file} is no pin; pin the server again"))?;
        if manifest.version > VERSION {
            bail!("{file} was written by a newer release; pin the server again");
        }
        if manifest.server != files.prefix {
            bail!("{file} is the pin of {}, not of {}", escape::shortened(&manifest.server, 80), files.prefix);
        }
        Ok(manifest)
    }
}

/// The SHA-256 of a value's canonical JSON: keys sorted, no blanks, and whole numbers without a fraction.
pub fn hash(value: &Value) -> String {
    fn normalise(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(normalise),
            Value::Object(members) => members.values_mut().for_each(normalise),
            Value::Number(number) if number.is_f64() => {
                if let Ok(whole) = number.as_f64().unwrap_or_default().to_string().parse::<i64>() {
                    *value = whole.into();
                }
            }
            _ => {}
        }
    }
    let mut canonical = value.clone();
    canonical.sort_all_objects();
    normalise(&mut canonical);
    hex(&Sha256::digest(canonical.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spelling_does_not_change_a_hash_and_content_does() {
        let of = |text: &str| hash(&serde_json::from_str(text).unwrap());
        assert_eq!(
            of(r#"{"b": [1.0, {"y": 1e2, "x": "\u0061"}], "a": 0.5}"#),
            of(r#"{"a":0.5,"b":[1,{"x":"a","y":100}]}"#)
        );
        assert_ne!(of("9007199254740993"), of("9007199254740992"));
        assert_eq!(hash(&json!({})), "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a");
    }
}
