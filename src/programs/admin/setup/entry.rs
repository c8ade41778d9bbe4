//! Makes a client's entry for mcp-fs, and merges it into the client's file.
//!
//! Invariant: only an entry for mcp-fs is ever changed, and only at the owner's word.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::clients::{Client, Passing};
use super::host::{self, LOGIN_VARIABLES};
use crate::error::Result;
use crate::text::escape;

/// The options of mcp-fs that take no value.
const FLAGS: [&str; 3] = ["--stdio", "--read-only", "--quiet"];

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

/// The options in `args` that `setup` does not write, each with its value.
fn added_options(args: &Value) -> Vec<Value> {
    let (mut words, mut added) = (args.as_array().into_iter().flatten().peekable(), Vec::new());
    let text = |word: &'_ Value| word.as_str().unwrap_or_default().to_owned();
    while let Some(option) = words.next().map(text).filter(|word| word != "--") {
        let takes_value =
            (option.starts_with("--") && !option.contains('=') || option == "-s") && !FLAGS.contains(&&*option);
        let value = words.next_if(|next| takes_value && !text(next).starts_with("--"));
        let name = option.split('=').next().unwrap_or_default();
        if option.starts_with('-') && !["--stdio", "--name", "--ask"].contains(&name) {
            added.extend([option.into()].into_iter().chain(value.cloned()));
        }
    }
    added
}

/// Carries over the options and variables that the owner added to `old`, which may be restrictions.
fn keep_additions(old: &Value, wanted: &mut Map<String, Value>) {
    if let Some(Value::Array(args)) = wanted.get_mut("args") {
        let first_workdir = args.iter().position(|word| word.as_str().is_some_and(|word| word.starts_with('/')));
        let at = first_workdir.unwrap_or(args.len());
        args.splice(at..at, added_options(&old["args"]));
    }
    let is_ours = |name: &str| host::lasting_variables().chain(LOGIN_VARIABLES).any(|ours| ours == name);
    if let Some(variables) = old["env"].as_object() {
        let merged = wanted.entry("env").or_insert(json!({}));
        variables.iter().filter(|(name, _)| !is_ours(name)).for_each(|(name, value)| merged[name] = value.clone());
    }
    if let (Some(names), Some(Value::Array(ours))) = (old["env_vars"].as_array(), wanted.get_mut("env_vars")) {
        *ours = names.iter().chain(ours.iter().filter(|name| !names.contains(name))).cloned().collect();
    }
}
