//! Command lines. One table per program yields its parser, help, manual page and completions.

mod args;

pub use args::{Args, text};

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use super::completions;
use super::keys::Key;
use super::manual::{Page, Topic};
use crate::error::{Context, Result};

/// One option.
#[derive(Debug, Clone, Copy)]
pub struct Opt {
    /// Without the dashes.
    pub long: &'static str,
    /// The one-letter form.
    pub short: Option<char>,
    /// The placeholder of its value. `FILE` and `PATH` complete as file names.
    pub value: Option<&'static str>,
    /// The value may be left out, and so must be attached with `=`.
    pub value_is_optional: bool,
    /// The only values allowed, if there is such a list.
    pub choices: &'static [&'static str],
    /// The setting that it overrides.
    pub setting: Option<&'static str>,
    /// One or two sentences.
    pub help: &'static str,
}

impl Opt {
    /// An option without a value.
    pub const fn flag(long: &'static str, help: &'static str) -> Self {
        Self { long, short: None, value: None, value_is_optional: false, choices: &[], setting: None, help }
    }

    /// An option with a value.
    pub const fn value(long: &'static str, placeholder: &'static str, help: &'static str) -> Self {
        Self { value: Some(placeholder), ..Self::flag(long, help) }
    }

    /// Adds a one-letter form.
    pub const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    /// Lets the value be left out.
    pub const fn optional(self) -> Self {
        Self { value_is_optional: true, ..self }
    }

    /// Allows only these values.
    pub const fn choices(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    /// Makes it override a setting.
    pub const fn sets(self, key: &'static str) -> Self {
        Self { setting: Some(key), ..self }
    }
}

/// The options that every program has.
pub(super) const COMMON: &[Opt] = &[
    Opt::flag("help", "Print this help and exit.").short('h'),
    Opt::flag("version", "Print the version and exit."),
    Opt::value("generate", "FORMAT", "Print the manual or a shell's completions, and exit.")
        .choices(&["man", "markdown", "bash", "zsh", "fish"]),
];

/// A subcommand.
#[derive(Debug, Clone, Copy)]
pub struct Command {
    /// The word that selects it.
    pub name: &'static str,
    /// What follows that word, such as `PROFILE`.
    pub operands: &'static str,
    /// One or two sentences.
    pub help: &'static str,
    /// Accepted after the word, beside the program's options.
    pub options: &'static [Opt],
    /// Does the work.
    pub run: fn(&Args) -> Result<ExitCode>,
}

/// Everything that is declared about a program's command line. Fill the rest from [`Program::EMPTY`].
#[derive(Debug, Clone, Copy)]
pub struct Program {
    /// The name that it is installed under.
    pub name: &'static str,
    /// A few words, without a full stop.
    pub summary: &'static str,
    /// Each form of the command line, without the program's name.
    pub usage: &'static [&'static str],
    /// Paragraphs, separated by blank lines.
    pub description: &'static str,
    /// Groups of options.
    pub options: &'static [&'static [Opt]],
    /// Groups of subcommands. If there are any, the first operand must name one.
    pub commands: &'static [&'static [Command]],
    /// The groups of settings that it reads.
    pub settings: &'static [&'static [Key]],
    /// Environment variables and what they do.
    pub environment: &'static [(&'static str, &'static str)],
    /// The first operand ends the options, and all that follows is left as it is.
    pub raw_operands: bool,
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| "cannot write the output"),
    }
}

impl Program {
    /// A program with nothing declared.
    pub const EMPTY: Self = Self {
        name: "",
        summary: "",
        usage: &["[OPTION]..."],
        description: "",
        options: &[],
        commands: &[],
        settings: &[],
        environment: &[],
        raw_operands: false,
    };

    /// Parses this process's arguments, serves `--help` and its kin, and otherwise calls `run`.
    pub fn main(&self, run: impl FnOnce(&Args) -> Result<ExitCode>) -> ExitCode {
        self.main_with_topics(&[], &Vec::new, run)
    }

    /// As [`main`](Self::main), with `shared` options after its own and further `topics` for the manual.
    pub fn main_with_topics(
        &self,
        shared: &[&'static [Opt]],
        topics: &dyn Fn() -> Vec<Topic>,
        run: impl FnOnce(&Args) -> Result<ExitCode>,
    ) -> ExitCode {
        let options = self.all_options(shared);
        let (outcome, failure) = match self.parse(&options, std::env::args_os().skip(1).collect()) {
            Err(error) => (Err(error!("{error}\n{}", Page::usage(self).trim_end())), 2),
            Ok(args) => match self.document(&args, &options, topics) {
                Some(document) => (print(&document).map(|()| ExitCode::SUCCESS), 1),
                None => (run(&args), 1),
            },
        };
        outcome.unwrap_or_else(|error| {
            remark!("{}: {error}", self.name);
            ExitCode::from(failure)
        })
    }

    /// Its own options, then `shared`, then those of every program. A letter belongs to the first that claims it.
    pub(crate) fn all_options(&self, shared: &[&'static [Opt]]) -> Vec<Opt> {
        let mut options: Vec<Opt> = self.options.iter().chain(shared).copied().flatten().copied().collect();
        for common in COMMON {
            let short = common.short.filter(|_| options.iter().all(|opt| opt.short != common.short));
            options.push(Opt { short, ..*common });
        }
        options
    }

    fn document(&self, args: &Args, options: &[Opt], topics: &dyn Fn() -> Vec<Topic>) -> Option<String> {
        if args.has("help") {
            return Some(Page::new(self, options).help());
        }
        if args.has("version") {
            return Some(format!("{} {}\n", self.name, env!("CARGO_PKG_VERSION")));
        }
        Some(match args.value("generate")? {
            "man" => Page::new(self, options).with_reference(topics()).man(),
            "markdown" => Page::new(self, options).with_reference(topics()).markdown(),
            "bash" => completions::bash(self, options),
            "zsh" => completions::zsh(self, options),
            _ => completions::fish(self, options),
        })
    }

    /// All subcommands.
    pub(super) fn all_commands(&self) -> impl Iterator<Item = &'static Command> + use<> {
        self.commands.iter().copied().flatten()
    }
}
