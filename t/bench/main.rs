//! Races our programs against their peers, and prints a Markdown table.
//!
//! Invariant: a ratio compares figures from one run, whose contestants took turns and gave the same answers.
//! Arguments select rows by the start of their names, as in `make bench ROWS="read grep/large"`.

#[macro_use]
#[path = "../support/mod.rs"]
pub mod support;

pub mod measure;
pub mod table;
pub mod wire;

mod agent;
mod broker;
mod changes;
mod commands;
mod console;
mod context;
mod files;
mod http;
mod owner;
mod remote;
mod rules;
mod servers;
mod sizes;
mod tools;
mod trees;
mod web;

use std::env;
use std::process::ExitCode;

use table::Table;

/// Each asks the table which of its rows are wanted, and adds them.
const SUITES: &[fn(&mut Table)] = &[
    files::run,
    tools::run,
    agent::run,
    owner::run,
    commands::run,
    remote::run,
    rules::run,
    http::run,
    broker::run,
    web::run,
    changes::run,
    console::run,
    context::run,
    sizes::run,
];

fn main() -> ExitCode {
    if env::args().nth(1).is_some_and(|word| word == measure::WEIGH) {
        return measure::weigh(env::args().skip(2));
    }
    let (options, filters): (Vec<String>, Vec<String>) = env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this program too, without the option.
    if !options.iter().any(|option| option == "--bench") {
        return ExitCode::SUCCESS;
    }
    let mut table = Table::start(filters);
    for suite in SUITES {
        suite(&mut table);
    }
    table.finish()
}
