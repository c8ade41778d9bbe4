//! The one error type: a sentence that names the cause and, where there is one, the next step.

use std::fmt::{self, Display};

/// A failure, worded for a model that will try again or a person who will fix it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

/// The result of anything here that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error with this text.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// The text.
    pub fn message(&self) -> &str {
        &self.0
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`] from a format string.
#[macro_export]
macro_rules! error {
    ($($format:tt)*) => { $crate::error::Error::new(format!($($format)*)) };
}

/// Returns early with an [`Error`] built from a format string.
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error::Error::new(format!($($format)*))) };
}

/// Writes a line to standard error. `eprintln!` would panic if nobody reads that any more.
macro_rules! remark {
    ($($format:tt)*) => {
        drop(std::io::Write::write_all(&mut std::io::stderr(), (format!($($format)*) + "\n").as_bytes()))
    };
}

/// Says what was being attempted when a lower layer failed.
pub trait Context<T> {
    /// Turns a failure into `ATTEMPT: CAUSE`.
    fn context<D: Display>(self, attempt: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context<D: Display>(self, attempt: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| Error(format!("{}: {cause}", attempt())))
    }
}
