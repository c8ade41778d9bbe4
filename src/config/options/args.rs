//! Reads a command line by its program's table.

use std::ffi::OsString;

use lexopt::Arg;

use super::{Command, Opt, Program};
use crate::config::Settings;
use crate::error::Result;
use crate::text::{escape, names};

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

impl Program {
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
