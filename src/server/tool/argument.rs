//! The Rust types that a tool's arguments can have.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::shape::{Field, MAX_WHOLE, Shape};

/// A type that can be an argument. [`record!`](crate::record) and [`choice!`](crate::choice) make more of them.
pub trait Argument: Sized {
    /// Whether it may be left out.
    const IS_OPTIONAL: bool = false;
    /// Whether an empty string or array is a value, and not a model's filler.
    const KEEPS_EMPTY: bool = false;

    /// What it may be.
    fn shape() -> Shape;

    /// Takes a value that [`Shape::conform`] has passed, or null for one left out.
    fn from_conformed(value: Value) -> Self;

    /// A field of this type. The lines of `doc` become its description.
    fn field(name: &'static str, doc: &[&str], default: Option<Value>) -> Field {
        Field {
            name: name.trim_start_matches("r#"),
            help: super::join_doc(doc),
            shape: Self::shape(),
            is_optional: Self::IS_OPTIONAL,
            keeps_empty: Self::KEEPS_EMPTY,
            default,
        }
    }

    /// Takes the member `name` out of a conformed object.
    fn take(object: &mut Value, name: &str) -> Self {
        Self::from_conformed(object.get_mut(name.trim_start_matches("r#")).map(Value::take).unwrap_or_default())
    }
}

/// A string for which empty is a value, such as a file's content. An empty `String` counts as left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Text(pub String);

/// An array for which empty is a value. An empty `Vec` counts as left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

/// A whole number from `MIN` to `MAX`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Between<const MIN: u64, const MAX: u64 = MAX_WHOLE>(pub u64);

impl<T: Argument> Argument for Option<T> {
    const IS_OPTIONAL: bool = true;
    const KEEPS_EMPTY: bool = T::KEEPS_EMPTY;

    fn shape() -> Shape {
        T::shape()
    }

    fn from_conformed(value: Value) -> Self {
        (!value.is_null()).then(|| T::from_conformed(value))
    }
}

impl Argument for String {
    fn shape() -> Shape {
        Shape::Text
    }

    fn from_conformed(value: Value) -> Self {
        if let Value::String(text) = value { text } else { unreachable!("conformed to a string") }
    }
}

impl Argument for Text {
    const KEEPS_EMPTY: bool = true;

    fn shape() -> Shape {
        Shape::Text
    }

    fn from_conformed(value: Value) -> Self {
        Self(String::from_conformed(value))
    }
}

impl Argument for bool {
    fn shape() -> Shape {
        Shape::Flag
    }

    fn from_conformed(value: Value) -> Self {
        value == true
    }
}

impl Argument for f64 {
    fn shape() -> Shape {
        Shape::Number
    }

    fn from_conformed(value: Value) -> Self {
        value.as_f64().expect("conformed to a number")
    }
}

impl<const MIN: u64, const MAX: u64> Argument for Between<MIN, MAX> {
    fn shape() -> Shape {
        Shape::Whole(MIN, MAX)
    }

    fn from_conformed(value: Value) -> Self {
        Self(value.as_u64().expect("conformed to a whole number"))
    }
}

impl<T: Argument> Argument for Vec<T> {
    fn shape() -> Shape {
        Shape::List(Box::new(T::shape()))
    }

    fn from_conformed(value: Value) -> Self {
        let Value::Array(items) = value else { unreachable!("conformed to an array") };
        items.into_iter().map(T::from_conformed).collect()
    }
}

impl<T: Argument> Argument for List<T> {
    const KEEPS_EMPTY: bool = true;

    fn shape() -> Shape {
        Vec::<T>::shape()
    }

    fn from_conformed(value: Value) -> Self {
        Self(Vec::from_conformed(value))
    }
}

impl Argument for Map<String, Value> {
    fn shape() -> Shape {
        Shape::Object
    }

    fn from_conformed(value: Value) -> Self {
        if let Value::Object(members) = value { members } else { unreachable!("conformed to an object") }
    }
}

impl Argument for BTreeMap<String, String> {
    fn shape() -> Shape {
        Shape::Dictionary
    }

    fn from_conformed(value: Value) -> Self {
        Map::from_conformed(value).into_iter().map(|(key, value)| (key, String::from_conformed(value))).collect()
    }
}

/// Declares a struct that can be an argument. Field comments become descriptions, and `= VALUE` a default.
#[macro_export]
macro_rules! record {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[doc = $doc:literal])* $field:ident: $type:ty $(= $default:expr)?),* $(,)?
    }) => {
        $(#[$meta])*
        $visibility struct $name {
            $($(#[doc = $doc])* $visibility $field: $type),*
        }

        impl $crate::server::tool::Argument for $name {
            fn shape() -> $crate::server::tool::Shape {
                $crate::server::tool::Shape::Record(vec![$(<$type as $crate::server::tool::Argument>::field(
                    stringify!($field),
                    &[$($doc),*],
                    None$(.or(Some($crate::server::tool::Value::from($default))))?,
                )),*])
            }

            fn from_conformed(mut _object: $crate::server::tool::Value) -> Self {
                Self { $($field: $crate::server::tool::Argument::take(&mut _object, stringify!($field))),* }
            }
        }
    };
}

/// Declares an enum that can be an argument: `choice! { enum Mode { Fixed = "fixed", Regex = "regex" } }`.
#[macro_export]
macro_rules! choice {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$about])* $variant),+
        }

        impl $name {
            /// How a call spells it.
            #[allow(dead_code, reason = "many choices are only matched")]
            pub fn word(self) -> &'static str {
                [$($word),+][self as usize]
            }
        }

        impl $crate::server::tool::Argument for $name {
            fn shape() -> $crate::server::tool::Shape {
                $crate::server::tool::Shape::Choice(&[$($word),+])
            }

            fn from_conformed(value: $crate::server::tool::Value) -> Self {
                match value.as_str() {
                    $(Some($word) => Self::$variant,)+
                    _ => unreachable!("conformed to a choice"),
                }
            }
        }
    };
}
