//! Rows.

use crate::table::Table;

pub fn run(_: &mut Table) {}
