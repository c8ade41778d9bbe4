//! The two ways in which the owner changes a rule file.

mod editor;
mod list;

pub use editor::edit;
pub use list::{COLUMNS, manage, row, time_left};
