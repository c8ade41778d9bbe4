//! The users of global.ini, and their URLs.
//!
//! Invariant: a token is sent only when the page asks for that one URL.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{done, read};
use crate::config::credentials::users::{Directory, Section, title};
use crate::config::{Dirs, Layer, ini, store};
use crate::error::Result;
use crate::programs::admin::host::SERVERS;
use crate::programs::admin::owner::rules;
use crate::programs::admin::users::{enable, end_token, section_of};
use crate::server::listener::configured_url;
use crate::text::escape;

#[derive(Deserialize)]
struct Input {
    user: String,
    program: Option<String>,
    instance: Option<String>,
}

impl Input {
    fn section(&self) -> Result<Section<'_>> {
        section_of(self.program.as_deref(), self.instance.as_deref())
    }
}

/// The users, and the programs and instances that the configuration mentions.
pub fn list(dirs: &Dirs, _: Value) -> Result<Value> {
    let file = dirs.global_ini();
    let text = store::read(&file)?;
    let mut programs = Vec::from(SERVERS.map(String::from));
    let mut instances = BTreeSet::from(["default".to_owned()]);
    for section in ini::parse(&text, &file)? {
        match Layer::of_section(&section, &file)?.map(|(layer, name)| (layer, escape::line(name))) {
            Some((Layer::Program, name)) if !programs.contains(&name) => programs.push(name),
            Some((Layer::Instance, name)) => drop(instances.insert(name)),
            _ => {}
        }
    }
    let readers = super::rules::files(dirs).into_iter().filter_map(|file| rules::reader_of(&file));
    instances.extend(readers.map(|(_, instance)| escape::line(&instance)));
    let directory = Directory::parse(&text, &file)?;
    let users = directory.all().map(|((layer, owner), user)| {
        json!({
            "name": user.name,
            "principal": user.principal(),
            "layer": layer.word(),
            "owner": escape::line(owner),
            "enabled": user.is_enabled(),
        })
    });
    Ok(json!({"users": users.collect::<Value>(), "programs": programs, "instances": instances}))
}

pub fn create(dirs: &Dirs, input: Value) -> Result<Value> {
    let input: Input = read(input)?;
    enable(&dirs.global_ini(), input.section()?, &input.user)?;
    Ok(done(&format!("Enabled {} in [{}].", input.user, title(input.section()?))))
}

pub fn revoke(dirs: &Dirs, input: Value) -> Result<Value> {
    let input: Input = read(input)?;
    end_token(&dirs.global_ini(), input.section()?, &input.user).map(|report| done(&report))
}

pub fn url(dirs: &Dirs, input: Value) -> Result<Value> {
    let Input { user, program, instance } = read(input)?;
    let (_, program) = section_of(Some(program.as_deref().unwrap_or_default()), None)?;
    let (_, instance) = section_of(None, Some(instance.as_deref().unwrap_or_default()))?;
    Ok(json!({"url": configured_url(dirs, program, instance, Some(&user))?}))
}
