//! The programs. None uses another.

pub mod admin;
pub mod ask_user;
pub mod askpermission;
pub mod form_elicitation;
pub mod fs;
