//! Makes a client's entry for mcp-fs, and merges it into the client's file.
//!
//! Invariant: only an entry for mcp-fs is ever changed, and only at the owner's word.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::clients::{Client, Passing};
use super::host::{self, LOGIN_VARIABLES};
use crate::error::Result;
use crate::text::escape;

/// One server in a client's file.
pub struct Entry<'a> {
    client: &'a Client,
    name: &'a str,
    members: Map<String, Value>,
}

impl<'a> Entry<'a> {
    /// The entry that runs `command` with `args`, and with the variables that it needs.
    pub fn new(client: &'a Client, name: &'a str, command: &str, args: &[&str]) -> Result<Self> {
        let set = |name: &'static str| Some((name, host::variable(name)?));
        let mut variables: Vec<_> = host::lasting_variables().filter_map(set).collect();
        let values: Vec<_> = variables.iter().map(|(_, value)| value.as_str()).collect();
        if let Some(text) = [&values, &[command][..], args].concat().into_iter().find(|text| client.expands(text)) {
            bail!("{} would read a variable into {}; use a path without $", client.name, escape::line(text));
        }
        let of_login = LOGIN_VARIABLES.into_iter().filter_map(set);
        match client.passing {
            Passing::Copied => variables.extend(of_login),
            Passing::Referenced(start) => {
                variables.extend(of_login.map(|(name, _)| (name, format!("{start}{name}}}"))))
            }
            Passing::Inherited | Passing::Listed => {}
        }
        let members = [
            ("type", client.has_type.then(|| json!("stdio"))),
            ("command", Some(json!(command))),
            ("args", Some(json!(args))),
            ("env_vars", (client.passing == Passing::Listed).then(|| json!(LOGIN_VARIABLES))),
            ("env", (!variables.is_empty()).then(|| variables.into_iter().collect())),
        ];
        let members = members.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        Ok(Self { client, name, members })
    }

    /// The text of the client's file with this entry in it. `may_replace` allows changing an earlier one.
    pub fn merged_into(&self, text: &str, file: &Path, may_replace: bool) -> Result<String> {
        let Self { client, name, members } = self;
        let old = client.get(text, file, &[client.servers, name])?;
        if old.is_null() {
            return client.set(text, file, &[client.servers, name], &Value::Object(members.clone()));
        }
        if host::server_named(Path::new(old["command"].as_str().unwrap_or_default())) != Some("mcp-fs") {
            bail!("{} has another server named {name}; choose a different --name", file.display());
        }
        let mut wanted = members.clone();
        keep_additions(&old, &mut wanted);
        wanted.retain(|key, value| old[key] != *value);
        if !wanted.is_empty() && !may_replace {
            let keys = wanted.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            bail!(
                "{} has {name} already, with other {keys}; add --replace, or choose a different --name",
                file.display()
            );
        }
        wanted.iter().try_fold(text.into(), |text: String, (key, value)| {
            client.set(&text, file, &[client.servers, name, key], value)
        })
    }
}

/// Carries over the variables that the owner added to `old`.
fn keep_additions(old: &Value, wanted: &mut Map<String, Value>) {
    let is_ours = |name: &str| host::lasting_variables().chain(LOGIN_VARIABLES).any(|ours| ours == name);
    if let Some(variables) = old["env"].as_object() {
        let merged = wanted.entry("env").or_insert(json!({}));
        variables.iter().filter(|(name, _)| !is_ours(name)).for_each(|(name, value)| merged[name] = value.clone());
    }
    if let (Some(names), Some(Value::Array(ours))) = (old["env_vars"].as_array(), wanted.get_mut("env_vars")) {
        *ours = names.iter().chain(ours.iter().filter(|name| !names.contains(name))).cloned().collect();
    }
}
