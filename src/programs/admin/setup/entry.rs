//! Makes a client's entry for mcp-fs, and merges it into the client's file.
//!
//! Invariant: only an entry for mcp-fs is ever changed, and only at the owner's word.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::clients::{Client, Passing};
use crate::config::store;
use crate::error::Result;
use crate::programs::admin::host::{self, LOGIN_VARIABLES};
use crate::text::escape;

/// The options of mcp-fs that take no value.
const FLAGS: [&str; 3] = ["--stdio", "--read-only", "--quiet"];

/// Variables that move our own files. An entry has the owner's present values, so that both read the same rules.
const OWN_PLACES: [&str; 2] = ["XDG_CONFIG_HOME", "XDG_STATE_HOME"];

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
        if !is_local_fs(&old) {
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

/// The instance of the entry for mcp-fs that `file` has under `name`, if any.
pub fn earlier_instance(client: &Client, file: &Path, name: &str) -> Option<String> {
    let old = client.get(&store::read(file).ok()?, file, &[client.servers, name]).ok().filter(is_local_fs)?;
    let named = options(&old["args"]).into_iter().rfind(|(option, _)| option == "--name");
    let value = |(_, words): (_, Vec<Value>)| Some(words.last()?.as_str()?.trim_start_matches("--name=").to_owned());
    Some(named.and_then(value).unwrap_or_else(|| "default".into()))
}

fn is_local_fs(entry: &Value) -> bool {
    host::server_named(Path::new(entry["command"].as_str().unwrap_or_default())) == Some("mcp-fs")
        && !options(&entry["args"]).iter().any(|(option, _)| option == "--host" || option.starts_with("-h"))
}

/// The name of each option in `args`, and its one or two words.
fn options(args: &Value) -> Vec<(String, Vec<Value>)> {
    let (mut words, mut found) = (args.as_array().into_iter().flatten().peekable(), Vec::new());
    let text = |word: &'_ Value| word.as_str().unwrap_or_default().to_owned();
    while let Some(option) = words.next().map(text).filter(|word| word != "--") {
        let takes_value =
            (option.starts_with("--") && !option.contains('=') || option == "-s") && !FLAGS.contains(&&*option);
        let value = words.next_if(|next| takes_value && !text(next).starts_with("--"));
        let name = option.split('=').next().unwrap_or_default().to_owned();
        if option.starts_with('-') {
            found.push((name, [option.into()].into_iter().chain(value.cloned()).collect()));
        }
    }
    found
}

/// Carries over the options and variables that the owner added to `old`, which may be restrictions.
fn keep_additions(old: &Value, wanted: &mut Map<String, Value>) {
    if let Some(Value::Array(args)) = wanted.get_mut("args") {
        let first_workdir = args.iter().position(|word| word.as_str().is_some_and(|word| word.starts_with('/')));
        let at = first_workdir.unwrap_or(args.len());
        let added = options(&old["args"]).into_iter().filter(|it| !["--stdio", "--name", "--ask"].contains(&&*it.0));
        args.splice(at..at, added.flat_map(|(_, words)| words));
    }
    // A credential store that this shell does not know of is still there, and must stay hidden.
    let is_renewed = |name: &str| host::lasting_variables().any(|ours| ours == name) && host::variable(name).is_some();
    let is_ours = |name: &str| LOGIN_VARIABLES.contains(&name) || OWN_PLACES.contains(&name) || is_renewed(name);
    if let Some(variables) = old["env"].as_object() {
        let merged = wanted.entry("env").or_insert(json!({}));
        variables.iter().filter(|(name, _)| !is_ours(name)).for_each(|(name, value)| merged[name] = value.clone());
    }
    if let (Some(names), Some(Value::Array(ours))) = (old["env_vars"].as_array(), wanted.get_mut("env_vars")) {
        *ours = names.iter().chain(ours.iter().filter(|name| !names.contains(name))).cloned().collect();
    }
}
