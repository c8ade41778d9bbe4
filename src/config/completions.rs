//! Renders a program's tables as completions for bash, zsh and fish.

use std::fmt::Write;

use super::options::{Opt, Program};

fn takes_word(opt: &Opt) -> bool {
    opt.value.is_some() && !opt.value_is_optional
}

fn takes_file(opt: &Opt) -> bool {
    matches!(opt.value, Some("FILE" | "PATH" | "DIR"))
}

fn command_names(program: &Program) -> String {
    program.all_commands().map(|command| command.name).collect::<Vec<_>>().join(" ")
}

/// The first sentence, without the characters that a shell's completion syntax would read.
fn hint(help: &str) -> String {
    help.split(". ").next().unwrap_or(help).trim_end_matches('.').replace(['\'', '\\', '[', ']', ':', '`', '$'], "")
}

pub(super) fn bash(program: &Program, options: &[Opt]) -> String {
    let longs = |options: &[Opt]| options.iter().map(|opt| format!(" --{}", opt.long)).collect::<String>();
    let function = format!("_{}", program.name.replace('-', "_"));
    let mut out = format!("{function}() {{\n  local word options='{}'", longs(options));
    let _ = writeln!(out, " choices='{}'\n  local current=${{COMP_WORDS[COMP_CWORD]}}", command_names(program));
    out.push_str("  for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n    case $word in\n      --) return ;;\n");
    for command in program.all_commands() {
        let _ = writeln!(out, "      {}) choices=; options+='{}' ;;", command.name, longs(command.options));
    }
    out.push_str(
        "    esac\n  done\n  [[ $current == -* ]] && choices=$options\n  case ${COMP_WORDS[COMP_CWORD-1]} in\n",
    );
    let all = options.iter().chain(program.all_commands().flat_map(|command| command.options));
    for opt in all.filter(|opt| takes_word(opt)) {
        let _ = writeln!(out, "    --{}) choices='{}' ;;", opt.long, opt.choices.join(" "));
    }
    out.push_str("  esac\n  mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$current\")\n}\n");
    let _ = writeln!(out, "complete -o default -F {function} {}", program.name);
    out
}

pub(super) fn zsh(program: &Program, options: &[Opt]) -> String {
    let specs = |options: &[Opt], indent: &str| options.iter().map(|opt| zsh_spec(opt, indent)).collect::<String>();
    let mut out = format!("#compdef {}\n\nlocal -a specs=(\n{})\n", program.name, specs(options, "  "));
    for command in program.all_commands().filter(|command| !command.options.is_empty()) {
        let _ = writeln!(out, "(( ${{words[(I){}]}} )) && specs+=(\n{})", command.name, specs(command.options, "  "));
    }
    if !program.commands.is_empty() {
        let _ = writeln!(out, "specs+=('1:command:({})')", command_names(program));
    }
    out + "_arguments -S $specs '*:file:_files'\n"
}

fn zsh_spec(opt: &Opt, indent: &str) -> String {
    let (joint, value) = match opt.value {
        None => ("", String::new()),
        Some(name) if opt.value_is_optional => ("=-", format!("::{}: ", hint(name))),
        Some(name) if takes_file(opt) => ("=", format!(":{name}:_files")),
        Some(name) => ("=", format!(":{}:({})", hint(name), opt.choices.join(" "))),
    };
    format!("{indent}'*--{}{joint}[{}]{value}'\n", opt.long, hint(opt.help))
}

pub(super) fn fish(program: &Program, options: &[Opt]) -> String {
    let start = format!("complete -c {}", program.name);
    let mut out: String = options.iter().map(|opt| fish_line(&start, opt)).collect();
    for command in program.all_commands() {
        let _ = writeln!(out, "{start} -n __fish_use_subcommand -f -a {} -d '{}'", command.name, hint(command.help));
        let start = format!("{start} -n '__fish_seen_subcommand_from {}'", command.name);
        out.extend(command.options.iter().map(|opt| fish_line(&start, opt)));
    }
    out
}

fn fish_line(start: &str, opt: &Opt) -> String {
    let short = opt.short.map_or(String::new(), |letter| format!(" -s {letter}"));
    let value = match (takes_word(opt), takes_file(opt)) {
        (false, _) => String::new(),
        (true, true) => " -r".into(),
        (true, false) => format!(" -x -a '{}'", opt.choices.join(" ")),
    };
    format!("{start} -l {}{short}{value} -d '{}'\n", opt.long, hint(opt.help))
}
