//! Command lines. One table per program yields its parser, help, manual page and completions.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use lexopt::Arg;

use super::keys::Key;
use super::manual::{Page, Topic};
use super::{Settings, completions};
use crate::error::{Context, Result};
use crate::text::{escape, names};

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

/// A command line that fits its program's table.
#[derive(Debug, Clone, Default)]
pub struct Args {
    given: Vec<(Opt, String)>,
    /// The subcommand.
    pub command: Option<Command>,
    /// The arguments that are no options, up to `--`.
    pub operands: Vec<OsString>,
    /// What follows `--`.
    pub rest: Vec<OsString>,
}

impl Args {
    /// Whether the option was given.
    pub fn has(&self, long: &str) -> bool {
        self.value(long).is_some()
    }

    /// The option's last value. It is empty for a flag, and for an optional value that was left out.
    pub fn value(&self, long: &str) -> Option<&str> {
        self.given.iter().rfind(|(opt, _)| opt.long == long).map(|(_, value)| value.as_str())
    }

    /// Every value of a repeatable option.
    pub fn values<'a>(&'a self, long: &'a str) -> impl Iterator<Item = &'a str> {
        self.in_order().filter(move |(name, _)| *name == long).map(|(_, value)| value)
    }

    /// Every option and its value, as given.
    pub fn in_order(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.given.iter().map(|(opt, value)| (opt.long, value.as_str()))
    }

    /// Exactly `N` operands, as text.
    pub fn exactly<const N: usize>(&self) -> Result<[&str; N]> {
        let texts: Result<Vec<_>> = self.operands.iter().chain(&self.rest).map(text).collect();
        texts?.try_into().map_err(|found: Vec<_>| match self.command {
            Some(command) => error!("usage: {} {}", command.name, command.operands),
            None => error!("expected {N} arguments beside the options, not {}; see --help", found.len()),
        })
    }

    /// Applies `--set`, and then the options that stand for a setting.
    pub fn override_settings(&self, settings: &mut Settings) -> Result<()> {
        for assignment in self.values("set") {
            let (key, value) = assignment.split_once('=').ok_or_else(|| error!("--set takes KEY=VALUE"))?;
            settings.set(key, value, "--set")?;
        }
        for (opt, value) in &self.given {
            if let Some(key) = opt.setting {
                settings.set(key, value, &format!("--{}", opt.long))?;
            }
        }
        Ok(())
    }
}

/// An argument as text.
pub fn text(argument: &OsString) -> Result<&str> {
    argument.to_str().ok_or_else(|| error!("{} is not UTF-8", escape::line(&argument.to_string_lossy())))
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

    pub(crate) fn parse(&self, options: &[Opt], mut words: Vec<OsString>) -> Result<Args> {
        // Alone, this asks for help even where the letter has another meaning.
        if words == ["-h"] {
            words = vec!["--help".into()];
        }
        let mut parser = lexopt::Parser::from_args(words);
        let mut args = Args::default();
        loop {
            if let Some(mut raw) = parser.try_raw_args() {
                if raw.next_if(|word| word == "--").is_some() {
                    args.rest.extend(raw);
                    break;
                }
                // Three dashes open a child's command, whose options are not ours.
                if raw.peek().is_some_and(|word| word == "---") {
                    args.operands.extend(raw);
                    break;
                }
            }
            let known = || args.command.map_or(&[][..], |command| command.options).iter().chain(options);
            let opt = match parser.next().map_err(|error| error!("{error}"))? {
                None => break,
                Some(Arg::Short(letter)) => *known()
                    .find(|opt| opt.short == Some(letter))
                    .ok_or_else(|| error!("unknown option -{}", escape::line(&letter.to_string())))?,
                Some(Arg::Long(long)) => *known().find(|opt| opt.long == long).ok_or_else(|| {
                    let near = names::nearest(long, known().map(|opt| opt.long));
                    let hint = near.map_or("see --help".into(), |near| format!("did you mean --{near}?"));
                    error!("unknown option --{}; {hint}", escape::line(long))
                })?,
                Some(Arg::Value(word)) if args.command.is_none() && !self.commands.is_empty() => {
                    args.command = Some(self.command(text(&word)?)?);
                    continue;
                }
                Some(Arg::Value(word)) => {
                    args.operands.push(word);
                    if self.raw_operands {
                        args.operands.extend(parser.raw_args().map_err(|error| error!("{error}"))?);
                    }
                    continue;
                }
            };
            args.given.push((opt, value_of(&opt, &mut parser)?));
        }
        Ok(args)
    }

    fn command(&self, word: &str) -> Result<Command> {
        self.all_commands().find(|command| command.name == word).copied().ok_or_else(|| {
            let hint = names::suggest(word, self.all_commands().map(|command| command.name));
            error!("unknown command {}; {hint}", escape::line(word))
        })
    }
}

fn value_of(opt: &Opt, parser: &mut lexopt::Parser) -> Result<String> {
    let value = match opt.value {
        None => return Ok(String::new()),
        Some(_) if opt.value_is_optional => parser.optional_value().unwrap_or_default(),
        Some(placeholder) => parser.value().map_err(|_| error!("--{} needs a value: {placeholder}", opt.long))?,
    };
    let value = text(&value)?;
    if !opt.choices.is_empty() && !opt.choices.contains(&value) {
        bail!("--{} takes {}, not \"{}\"", opt.long, opt.choices.join(", "), escape::line(value));
    }
    Ok(value.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPTIONS: &[Opt] = &[
        Opt::value("set", "KEY=VALUE", "").short('s'),
        Opt::value("print-url", "USER", "").optional(),
        Opt::value("sandbox", "MODE", "").choices(&["bwrap", "none"]),
        Opt::flag("stdio", ""),
    ];

    fn parse(line: &str) -> Result<Args> {
        Program::EMPTY.parse(OPTIONS, line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn options_and_operands_may_mix_until_two_dashes() {
        let args = parse("-s a=1 x --set=b=2 --print-url y -- --stdio").unwrap();
        assert_eq!(args.values("set").collect::<Vec<_>>(), ["a=1", "b=2"]);
        assert_eq!((args.value("print-url"), args.has("stdio")), (Some(""), false));
        assert_eq!((args.operands, args.rest), (vec!["x".into(), "y".into()], vec!["--stdio".into()]));
    }

    #[test]
    fn a_mistake_is_named_with_its_remedy() {
        for (line, message) in [
            ("--sdtio", "unknown option --sdtio; did you mean --stdio?"),
            ("--sandbox off", "--sandbox takes bwrap, none, not \"off\""),
            ("--set", "--set needs a value: KEY=VALUE"),
        ] {
            assert_eq!(parse(line).unwrap_err().message(), message);
        }
    }
}
