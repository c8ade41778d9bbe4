//! Times the web rows.

use crate::table::Table;

pub fn run(_: &mut Table) {}
