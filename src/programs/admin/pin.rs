//! The command that pins a broker's child.
//!
//! Invariant: it classifies nothing and changes no rule. Whatever the server wrote is escaped before it is shown.

use std::ffi::OsString;
use std::fmt::Write;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::json;

use crate::client::pin::{self, Files, Manifest, Pinned, Report};
use crate::client::target::{self, Surroundings, Target};
use crate::client::{Client, Patience};
use crate::config::options::{self, Args, Command, Opt};
use crate::config::{Dirs, Layer, Settings, store};
use crate::error::Result;
use crate::sys::cancel::Cancel;
use crate::text::{diff, escape};

const OWN_OPTIONS: [Opt; 2] = [
    Opt::flag("dry-run", "Show the tools, or what has changed, and write nothing."),
    Opt::value("name", "NAME", "The broker instance whose sandbox settings apply."),
];

const OPTIONS: &[Opt] = &{
    let mut all = [OWN_OPTIONS[0]; OWN_OPTIONS.len() + target::REACHING.len()];
    let mut index = 0;
    while index < all.len() {
        all[index] =
            if index < OWN_OPTIONS.len() { OWN_OPTIONS[index] } else { target::REACHING[index - OWN_OPTIONS.len()] };
        index += 1;
    }
    all
};

pub const COMMANDS: &[Command] = &[Command {
    name: "pin",
    operands: "PREFIX TARGET",
    help: "Record the tools of a broker's child for --guard, and write a template for classifying them. \
           Pinning again shows what has changed. TARGET is as for mcp-multibroker.",
    options: OPTIONS,
    run,
}];

fn run(args: &Args) -> Result<ExitCode> {
    let dirs = Dirs::from_env()?;
    let target = target_of(args, &dirs)?;
    let patience = Patience { deadline: None, cancel: &Cancel::default() };
    let client = Client::connect_as(&|| target.open(Arc::new(())), target::broker_capabilities(), patience)?;
    let listed = client.tools(patience)?;
    let (files, manifest) = (Files::of(&dirs, &target.prefix), Manifest::of(&target.prefix, &listed)?);
    let earlier = files.read()?;
    let mut text = match earlier.manifest.map(|text| Manifest::parse(&text, &files)) {
        Some(Ok(earlier)) => changes(&earlier, &manifest),
        _ => manifest.tools.iter().map(|(name, tool)| introduce("", name, tool)).collect(),
    };
    if !args.has("dry-run") {
        store::update(&files.rules, |rules| pin::template(rules, &files.rules, &manifest))?;
        store::update(&files.manifest, |_| Ok(serde_json::to_string_pretty(&manifest).expect("plain data") + "\n"))?;
        let (pinned, rules) = (files.manifest.display(), files.rules.display());
        let _ = writeln!(text, "\nPinned {} tools in {pinned}.", manifest.tools.len());
        let _ = writeln!(text, "In {rules}, set side_effect for each tool that may be used:");
        text += "read_only, local_mutation, remote_mutation or destructive. Hints are only the server's claims.\n\n";
        text +=
            &Report::load(&files, &files.read()?, &listed).map_or_else(|why| format!("{why}\n"), |it| it.to_string());
    }
    options::print(&text).map(|()| ExitCode::SUCCESS)
}

fn target_of(args: &Args, dirs: &Dirs) -> Result<Target> {
    let mut words = args.operands.clone();
    if !args.rest.is_empty() {
        words.extend([&["---".into()], &args.rest[..], &["---".into()]].concat());
    }
    let reaching = args.in_order().filter(|(long, _)| target::REACHING.iter().any(|opt| opt.long == *long));
    words.extend(reaching.map(|(long, value)| OsString::from(format!("--{long}={value}"))));
    let sections = [(Layer::Program, "mcp-multibroker"), (Layer::Instance, args.value("name").unwrap_or("default"))];
    let settings = Arc::new(Settings::load(&dirs.global_ini(), &sections, &[])?);
    let targets = Target::parse_all(&words, &Surroundings { dirs: dirs.clone(), settings })?;
    <[Target; 1]>::try_from(targets).map(|[target]| target).map_err(|_| error!("usage: pin PREFIX TARGET"))
}

fn changes(earlier: &Manifest, now: &Manifest) -> String {
    let mut text = String::new();
    for (name, tool) in &now.tools {
        match earlier.tools.get(name) {
            None => text += &introduce("added ", name, tool),
            Some(old) if old == tool => {}
            Some(old) => {
                let hunks = diff::unified(in_full(old).as_bytes(), in_full(tool).as_bytes());
                let _ = write!(text, "changed {}\n{}", escape::line(name), escape::block(&hunks));
            }
        }
    }
    for name in earlier.tools.keys().filter(|name| !now.tools.contains_key(*name)) {
        let _ = writeln!(text, "removed {}", escape::line(name));
    }
    if text.is_empty() { format!("Nothing has changed since {}.\n", escape::line(&earlier.pinned_at)) } else { text }
}

fn introduce(change: &str, name: &str, tool: &Pinned) -> String {
    // The model reads the schema too, so its owner must see it.
    let [name, description, schema] = [name, &tool.description, &tool.input_schema.to_string()].map(escape::line);
    format!("{change}{name}\n    hints: {}\n    {description}\n    arguments: {schema}\n", hints(tool))
}

fn hints(tool: &Pinned) -> String {
    let given = tool.annotations.as_object().into_iter().flatten().filter(|(_, value)| value.is_boolean());
    let given: Vec<_> = given.map(|(hint, value)| format!("{}={value}", escape::line(hint))).collect();
    if given.is_empty() { "none".into() } else { given.join(" ") }
}

fn in_full(tool: &Pinned) -> String {
    let mut rest = json!({"annotations": tool.annotations, "arguments": tool.input_schema});
    rest.sort_all_objects();
    format!("{}\n{rest:#}\n", tool.description)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_any_annotation_is_shown() {
        let titled = |title| Manifest::of("s", &[json!({"name": "a", "annotations": {"title": title}})]).unwrap();
        let shown = changes(&titled("Read"), &titled("Wipe"));
        assert!(shown.contains("-    \"title\": \"Read\"\n+    \"title\": \"Wipe\"\n"), "{shown}");
    }
}
