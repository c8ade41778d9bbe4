//! The one error type: a sentence that names the cause and, where there is one, the next step.

use std::any::Any;
use std::fmt::{self, Display};

/// A failure, worded for a model that will try again or a person who will fix it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    message: Box<str>,
    is_in_doubt: bool,
}

/// The result of anything here that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error with this text.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into().into(), is_in_doubt: false }
    }

    /// The text.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Says whether the work may have had its effect all the same, as when its answer was lost.
    pub fn in_doubt(self, is_in_doubt: bool) -> Self {
        Self { is_in_doubt, ..self }
    }

    /// Whether repeating the work could do it twice. A tool's result tells the client so.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    fn caused_by(attempt: &dyn Display, cause: &dyn Display, typed: &dyn Any) -> Self {
        Self::new(format!("{attempt}: {cause}")).in_doubt(typed.downcast_ref().is_some_and(Self::is_in_doubt))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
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
    /// Turns a failure into `ATTEMPT: CAUSE`. One that was in doubt stays so.
    fn context<D: Display>(self, attempt: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Display + 'static> Context<T> for Result<T, E> {
    fn context<D: Display>(self, attempt: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| Error::caused_by(&attempt(), &cause, &cause))
    }
}
