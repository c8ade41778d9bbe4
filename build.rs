//! Adds to an optimised build the linker options that make the programs smaller and quicker to start.
//!
//! Invariant: an option is used only if a program linked with it runs here. Not every linker and C library has them.
//! Such a program may not run with an older C library, so the builder can do without them all.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Set to anything but nothing, it leaves the options out.
const PLAIN_LINK: &str = "ANYEVENT_MCP_PLAIN_LINK";

const OPTIONS: [&str; 3] = [
    // Relocations take a fiftieth of their room. It needs glibc 2.36 or musl 1.2.4.
    "-Wl,-z,pack-relative-relocs",
    // Generic functions often come out the same for several types.
    "-Wl,--icf=all",
    // With the unwinder linked in, a start loads one library less. That of GCC 12 needs glibc 2.35.
    "-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state",
];

/// The starts of the names of the functions that everyday calls run. `make hot-functions` writes it.
const HOT_FUNCTIONS: &str = include_str!("helpers/hot-functions.txt");

/// Needs relocations, and the unwinder.
const TRIAL: &str = r#"fn main() { assert!(cfg!(panic = "abort") || std::panic::catch_unwind(|| panic!()).is_err()) }"#;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed={PLAIN_LINK}");
    if variable("PROFILE") != "release" || variable("HOST") != variable("TARGET") || !variable(PLAIN_LINK).is_empty() {
        return;
    }
    let source = save("trial.rs", TRIAL);
    let layout = format!("-T{}", save("layout.ld", &layout()).display());
    for option in OPTIONS.into_iter().chain([&*layout]).filter(|option| works(option, &source)) {
        println!("cargo::rustc-link-arg-bins={option}");
    }
}

/// Keeps the hot functions together. The kernel maps a program in pieces of 64 KiB, and would otherwise map nearly all.
fn layout() -> String {
    let sections = HOT_FUNCTIONS.lines().map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n"));
    format!("SECTIONS {{ .text.hot : {{\n{}}} }} INSERT BEFORE .text;\n", String::from_iter(sections))
}

fn save(name: &str, text: &str) -> PathBuf {
    let file = Path::new(&variable("OUT_DIR")).join(name);
    fs::write(&file, text).expect("Cargo provides the directory");
    file
}

fn works(option: &str, source: &Path) -> bool {
    let program = source.with_extension("");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    // An old linker only warns of an option that it does not know.
    rustc.args([&format!("-Clink-arg={option}"), "-Clink-arg=-Wl,--fatal-warnings"]);
    rustc.arg(source).arg("-o").arg(&program);
    let mut trial = Command::new(program);
    // With some RUSTFLAGS it leaves a profile or a core dump, which must not land among the sources.
    trial.current_dir(variable("OUT_DIR"));
    [rustc, trial].iter_mut().all(|step| step.output().is_ok_and(|ended| ended.status.success()))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
