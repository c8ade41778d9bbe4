//! Who may connect: the secret, the users, and the tokens and ports that derive from them.
//!
//! Invariant: a derived token is never stored, and no error or `Debug` output shows a token or the secret.

mod secret;
mod tokens;
pub mod users;

pub use secret::Secret;
pub use tokens::{Holder, Roster, Tokens};
