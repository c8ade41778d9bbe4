//! Reads the `mcpServers` JSON in which MCP clients keep their servers.
//!
//! Invariant: an entry that cannot be used is reported by itself, and costs the others nothing.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::client::http;
use crate::client::stdio::Launch;
use crate::client::target::{Place, Surroundings, Target};
use crate::config::json::Document;
use crate::config::variables::expand;
use crate::error::{Context, Result};
use crate::server::reverse::is_alias;
use crate::server::workdirs::logical_path;
use crate::text::escape;

/// Holds the files of the brokers above this one, one to a line.
pub const ANCESTORS_VARIABLE: &str = "PERL_ANYEVENT_MCP_MULTIBROKER_FILES";

/// The members that are read, as they must be spelt.
const MEMBERS: &str = "command args env cwd url httpUrl serverUrl headers type options includeTools excludeTools disabledTools disabled enabled";

/// One server. Clients add members of their own, which are passed over.
#[derive(Deserialize)]
struct Entry {
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Value>,
    cwd: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(rename = "type")]
    transport: Option<String>,
    /// Child options, as on the command line.
    #[serde(default)]
    options: Vec<String>,
    /// Other clients' filters. Passing over them would open what their owner has closed.
    #[serde(rename = "includeTools")]
    included: Option<Vec<String>>,
    #[serde(default, rename = "excludeTools", alias = "disabledTools")]
    excluded: Vec<String>,
}

/// The entries that are switched on, as written, by prefix.
pub fn entries(text: &str, file: &Path) -> Result<BTreeMap<String, Value>> {
    let document = Document::parse(text, file)?;
    let json = document.unambiguous()?.ok_or_else(|| error!("{} is missing or empty", file.display()))?;
    let mut whole: Value = serde_json::from_str(json).context(|| file.display())?;
    let member = ["mcpServers", "servers"].into_iter().find(|member| whole[member].is_object());
    let Some(Value::Object(servers)) = member.map(|member| whole[member].take()) else {
        bail!("{} has no object named mcpServers", file.display());
    };
    let mut entries = BTreeMap::new();
    for (name, entry) in servers.into_iter().filter(|(_, entry)| entry["disabled"] != true && entry["enabled"] != false)
    {
        let prefix: String =
            name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).collect();
        if !is_alias(&prefix) || entries.insert(prefix, entry).is_some() {
            let name = escape::shortened(&name, 80);
            bail!("{}: give \"{name}\" a name of its own, of up to 64 letters, digits, _ and -", file.display());
        }
    }
    Ok(entries)
}

/// The child that an entry describes.
pub fn target(prefix: &str, entry: &Value, file: &Path, surroundings: &Surroundings) -> Result<Target> {
    entry.as_object().into_iter().flatten().try_for_each(|(member, value)| check_member(member, value))?;
    // The parser's own message would repeat a value, which may be a secret.
    let entry = Entry::deserialize(entry)
        .map_err(|_| error!("a member has the wrong type; args and options are arrays of strings"))?;
    let place = match (&entry.command, &entry.url) {
        _ if entry.transport.as_deref() == Some("sse") => {
            bail!("the old SSE transport is not spoken; use the server's HTTP URL")
        }
        (Some(command), None) if !command.is_empty() => Place::Process(launch(command, &entry, file, surroundings)?),
        (None, Some(url)) => {
            let mut target = http::Target::configured(&surroundings.dirs, prefix, Some(&expand(url)?))?;
            for (name, value) in &entry.headers {
                let value = expand(value)?;
                match value.strip_prefix("Bearer ").filter(|_| name.eq_ignore_ascii_case("authorization")) {
                    Some(token) => target.bearer = Some(token.trim().into()),
                    None => target.headers.push((name.clone(), value)),
                }
            }
            Place::Http(target)
        }
        _ => bail!("give either command or url"),
    };
    let mut options: Vec<OsString> =
        entry.options.iter().map(|word| expand(word).map(Into::into)).collect::<Result<_>>()?;
    options.extend(entry.included.map(|names| format!("--allow-tools={}", names.join(",")).into()));
    options.extend(entry.excluded.iter().map(|name| format!("--deny-tools={name}").into()));
    let mut options = options.iter().peekable();
    let target = Target::new(prefix, place).with_options(&mut options, surroundings)?;
    if options.next().is_some() {
        bail!("options holds a word that is no option");
    }
    Ok(target)
}

/// A restriction in the wrong place must not pass for a member of some other client.
fn check_member(member: &str, value: &Value) -> Result<()> {
    let letters = member.to_ascii_lowercase().replace(['-', '_'], "");
    if let Some(meant) = MEMBERS.split(' ').find(|known| known.eq_ignore_ascii_case(&letters) && *known != member) {
        bail!("{member} would have no effect; write {meant}");
    }
    if matches!(member, "disabled" | "enabled") && !value.is_boolean() && !value.is_null() {
        bail!("{member} takes true or false, without quotes");
    }
    let is_misplaced = ["option", "guard", "sandbox", "allowtools", "denytools"].contains(&letters.as_str());
    if is_misplaced {
        bail!("{member} would have no effect; write child options as in \"options\": [\"--guard\"]");
    }
    Ok(())
}

fn launch(command: &str, entry: &Entry, file: &Path, surroundings: &Surroundings) -> Result<Launch> {
    let argv =
        [command].into_iter().chain(entry.args.iter().map(String::as_str)).map(|word| expand(word).map(Into::into));
    let variable = |(name, value): (&String, &Value)| {
        Ok((name.clone(), value.as_str().map_or_else(|| Ok(value.to_string()), expand)?))
    };
    let mut environment: Vec<_> =
        entry.env.iter().filter(|(_, value)| !value.is_null()).map(variable).collect::<Result<_>>()?;
    let ancestors = format!(
        "{}{}\n",
        env::var(ANCESTORS_VARIABLE).unwrap_or_default(),
        crate::config::paths::resolve(file).display()
    );
    environment.push((ANCESTORS_VARIABLE.into(), ancestors));
    let workdir = entry.cwd.as_ref().map(|cwd| logical_path(&expand(cwd)?, &surroundings.dirs.home)).transpose()?;
    Ok(Launch { argv: argv.collect::<Result<_>>()?, environment, workdir, ..Launch::default() })
}
