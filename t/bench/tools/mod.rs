//! Times every tool of every server through stdio, HTTP and the broker, on an input and on a tenth of it.
//!
//! Invariant: every answer is checked, and the run fails if a server lists a tool that has no case.

mod ask;
mod broker;
mod browser;
mod caller;
mod context;
mod extremes;
mod fs;
mod github;
mod imap;
mod vim;
mod web;

use std::time::Duration;

use self::caller::Caller;
pub use self::fs::make_changes;
use crate::measure::{CONSTANT, Contestant, LINEAR, race_for};
use crate::support::{Home, built_program, installed, json, servers};
use crate::table::{Row, Table};
use crate::wire::Wire;

const SCENES: &[Scene] = &[
    fs::REPOSITORY,
    fs::TREE,
    fs::HISTORY,
    extremes::FILES,
    extremes::DIRECTORY,
    extremes::LOG,
    extremes::LINE,
    vim::VIM,
    vim::NEOVIM,
    browser::SCENE,
    context::SCENE,
    github::SCENE,
    web::SCENE,
    imap::SCENE,
    ask::SCENE,
    broker::SCENE,
];

/// A row gets more than the least number of rounds only within this time.
const TIME_PER_ROW: Duration = Duration::from_millis(300);
const SLOW: Duration = Duration::from_millis(250);

/// One kind of input for one server, and the calls to make on it. Its rows are `tool/SCENE/CASE`.
struct Scene {
    name: &'static str,
    program: &'static str,
    /// The input at its full size.
    input: &'static str,
    /// Other people's programs.
    needs: &'static [&'static str],
    /// Lays out so many tenths of the input, and starts the servers on it.
    set_up: fn(usize) -> [Caller; 3],
    cases: &'static [Case],
}

/// The tool's name, with `/VARIANT` if it has several cases; how much longer it may take on ten times the input;
/// and the work, which returns the time of [`Caller::time`].
struct Case(&'static str, f64, fn(&mut Caller) -> Duration);

impl Case {
    fn tool(&self) -> &'static str {
        self.0.split_once('/').map_or(self.0, |(tool, _)| tool)
    }
}

pub fn run(table: &mut Table) {
    let mut is_checked = false;
    for scene in SCENES.iter().filter(|scene| built_program(scene.program).is_file()) {
        let name = |case: &Case| format!("tool/{}/{}", scene.name, case.0);
        let cases: Vec<_> = scene.cases.iter().filter(|case| table.wants(&name(case))).collect();
        if cases.is_empty() {
            continue;
        }
        if !std::mem::replace(&mut is_checked, true) {
            assert_every_tool_has_a_case();
        }
        for program in scene.needs {
            assert!(installed(program), "{program} is missing; run PERL_ANYEVENT_MCP_TESTS=1 make deps");
        }
        let ([a, b, c], [d, e, f]) = ((scene.set_up)(10), (scene.set_up)(1));
        let mut callers = [a, b, c, d, e, f];
        for case in cases {
            table.add(measure(&name(case), scene.input, case, &mut callers));
        }
    }
}

fn assert_every_tool_has_a_case() {
    let home = Home::create();
    for program in servers() {
        let cases = || SCENES.iter().filter(|scene| scene.program == program).flat_map(|scene| scene.cases);
        let (_, list) = Wire::open(&mut home.server_command(program, &["--quiet"])).request("tools/list", json!({}));
        let tools = list.result()["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap());
        let missing: Vec<_> = tools.filter(|tool| cases().all(|case| case.tool() != *tool)).collect();
        assert!(missing.is_empty(), "these tools of {program} need a case in t/bench/tools: {missing:?}");
    }
}

fn measure(name: &str, input: &str, case: &Case, callers: &mut [Caller; 6]) -> Row {
    callers.iter_mut().for_each(|caller| caller.begin(case.tool()));
    let [a, b, c, d, e, f] = callers.each_mut().map(|caller| -> Contestant { Box::new(|| (case.2)(caller)) });
    let [stdio, http, broker, small_stdio, small_http, small_broker] =
        race_for(TIME_PER_ROW, [a, once_if_slow(b), once_if_slow(c), d, e, f]);
    Row::new(name, input, stdio)
        .beside("a tenth", small_stdio)
        .at_most(case.1)
        .also_growing("HTTP", http, small_http)
        .also_growing("broker", broker, small_broker)
        .also_growing("peak", callers[0].peak_memory(), callers[3].peak_memory())
}

/// What an interface adds is lost in the noise of slow work, so repeating that would only prolong the run.
fn once_if_slow(mut work: Contestant) -> Contestant {
    let mut time = Duration::ZERO;
    Box::new(move || {
        if time < SLOW {
            time = work();
        }
        time
    })
}
