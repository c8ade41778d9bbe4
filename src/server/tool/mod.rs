//! Declaring tools. One declaration yields schema, decoder, help and manual entry.

mod argument;
mod shape;

pub use argument::{Argument, Between, List, Text};
use serde_json::value::RawValue;
pub use serde_json::{Map, Value};
pub use shape::{Field, Shape};

use super::Call;
use crate::config::manual::Item;
use crate::error::{Context, Result};
use crate::protocol::{Output, wire};

/// Declares a tool: its description, name, [`Hints`] and arguments. Then implement [`Run`] for the struct.
///
/// ```
/// use anyevent_mcp::server::{Between, Hints, tool};
///
/// tool! {
///     /// Return the first lines of a file.
///     "head" (Hints::READS) => struct Head {
///         /// The file to read.
///         path: String,
///         /// How many lines.
///         lines: Between<1, 2000> = 10,
///     }
/// }
/// ```
#[macro_export]
macro_rules! tool {
    ($(#[doc = $doc:literal])+ $tool:literal ($hints:expr) => $visibility:vis struct $name:ident { $($fields:tt)* }) => {
        $crate::record! { $(#[doc = $doc])+ $visibility struct $name { $($fields)* } }

        impl $crate::server::tool::Declared for $name {
            const NAME: &'static str = $tool;
            const DOC: &'static [&'static str] = &[$($doc),+];
            const HINTS: $crate::server::Hints = $hints;
        }
    };
}

/// What [`tool!`](crate::tool) states about a tool.
pub trait Declared: Argument {
    /// Its name.
    const NAME: &'static str;
    /// The lines of its description.
    const DOC: &'static [&'static str];
    /// What it may do.
    const HINTS: Hints;
}

/// The work of a tool, on a server whose state is `S`.
pub trait Run<S = ()>: Declared {
    /// Gets a permit from [`Call::authorize`], then has its effect. An error goes to the model as text.
    fn run(self, state: &S, call: &Call) -> Result<Output>;
}

/// What a tool may do, for clients that ask before some calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hints {
    /// It changes nothing. Any other tool's calls are recorded before they run.
    pub read_only: bool,
    /// It may overwrite or delete.
    pub destructive: bool,
    /// It may reach beyond this machine.
    pub open_world: bool,
}

impl Hints {
    /// Changes nothing.
    pub const READS: Self = Self { read_only: true, destructive: false, open_world: false };
    /// Changes something, and loses nothing.
    pub const ADDS: Self = Self { read_only: false, destructive: false, open_world: false };
    /// May overwrite or delete.
    pub const CHANGES: Self = Self { read_only: false, destructive: true, open_world: false };

    /// The same, and may reach beyond this machine.
    pub const fn open_world(self) -> Self {
        Self { open_world: true, ..self }
    }
}

/// A tool as clients and the manual see it.
#[derive(Debug, Clone)]
pub struct Definition {
    /// Its name.
    pub name: &'static str,
    /// For the model.
    pub description: String,
    /// What it may do.
    pub hints: Hints,
    /// Its arguments.
    pub fields: Vec<Field>,
}

impl Definition {
    /// Its entry in `tools/list`.
    pub fn listing(&self) -> String {
        self.listing_with(&shape::Schema::of_record(&self.fields))
    }

    /// The same, with another schema.
    pub fn listing_with(&self, input_schema: &impl serde::Serialize) -> String {
        let Hints { read_only, destructive, open_world } = self.hints;
        format!(
            r#"{{"name":{},"description":{},"inputSchema":{},"annotations":{{"readOnlyHint":{read_only},"destructiveHint":{destructive},"openWorldHint":{open_world}}}}}"#,
            wire::string(self.name),
            wire::string(&self.description),
            serde_json::to_string(input_schema).expect("plain data"),
        )
    }

    /// Its entry in `--tool-help` and the manual.
    pub fn manual(&self) -> Item {
        Item { parts: self.fields.iter().map(Field::manual).collect(), ..Item::new(self.name, &self.description) }
    }

    /// The arguments of a call, checked and in one spelling.
    pub fn decode(&self, arguments: Option<&RawValue>) -> Result<Map<String, Value>> {
        let unreadable = || "the arguments must be a JSON object";
        let members = match arguments.map(|raw| serde_json::from_str(raw.get())).transpose().context(unreadable)? {
            None => Map::new(),
            Some(Value::Object(members)) => members,
            Some(Value::String(text)) if text.is_empty() => Map::new(),
            Some(Value::String(text)) => serde_json::from_str(&text).context(unreadable)?,
            Some(_) => bail!("{}", unreadable()),
        };
        shape::conform_fields(&self.fields, members, &String::new)
    }
}

pub(super) type Runner<S> = fn(Value, &S, &Call) -> Result<Output>;

/// The tools of a server whose state is `S`, in the order listed.
pub struct Tools<S = ()> {
    pub(super) declared: Vec<(Definition, Runner<S>)>,
    pub(super) shared: Vec<Field>,
}

impl<S> Default for Tools<S> {
    fn default() -> Self {
        Self { declared: Vec::new(), shared: Vec::new() }
    }
}

impl<S> Tools<S> {
    /// Adds a tool.
    pub fn add<T: Run<S>>(&mut self) -> &mut Self {
        let mut fields = fields_of::<T>();
        fields.extend(self.shared.iter().cloned());
        let definition = Definition { name: T::NAME, description: join_doc(T::DOC), hints: T::HINTS, fields };
        self.declared.push((definition, |arguments, state, call| T::from_conformed(arguments).run(state, call)));
        self
    }

    /// Gives the fields of the record `T` to every tool added from now on. [`Call::shared`] has their values.
    pub fn share<T: Argument>(&mut self) -> &mut Self {
        self.shared = fields_of::<T>();
        self
    }
}

fn fields_of<T: Argument>() -> Vec<Field> {
    if let Shape::Record(fields) = T::shape() { fields } else { unreachable!("declared by record!") }
}

fn join_doc(lines: &[&str]) -> String {
    lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
