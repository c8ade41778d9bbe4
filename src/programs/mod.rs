//! The programs. None uses another.

pub mod admin;
pub mod ask_user;
pub mod askpermission;
pub mod broker;
pub mod form_elicitation;
pub mod fs;
#[cfg(feature = "http")]
pub mod http;
pub mod imap;
