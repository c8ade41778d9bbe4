//! The programs. None uses another.

pub mod admin;
#[cfg(feature = "agent")]
pub mod agent;
pub mod ask_user;
pub mod askpermission;
pub mod broker;
#[cfg(feature = "context")]
pub mod context;
pub mod form_elicitation;
pub mod fs;
#[cfg(feature = "http")]
pub mod http;
pub mod imap;
pub mod vim;
#[cfg(feature = "browser")]
pub mod webbrowser;
