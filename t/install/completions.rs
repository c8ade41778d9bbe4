//! Completions, loaded into the real shells and asked for real candidates.

use super::{assert_names_every_option, generate};
use crate::support::{Home, assert_contains, assert_lacks, programs};

/// Calls the registered function as Readline would, for the line in `$1`.
const BASH: &str = r#"
COMP_LINE=$1 COMP_POINT=${#1}
read -ra COMP_WORDS <<<"$1"
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
source "./completions/${COMP_WORDS[0]}"
[[ $(complete -p "${COMP_WORDS[0]}") =~ -F\ ([^ ]+) ]]
"${BASH_REMATCH[1]}" "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\n' "${COMPREPLY[@]}"
"#;

/// Types the line in `$1` into an interactive zsh, since completion runs nowhere else, and has every match inserted.
const ZSH: &str = r#"
print -r -- '
fpath=(~/completions $fpath)
autoload -Uz compinit && compinit -u
every-match() { _main_complete; compstate[insert]=all }
zle -C every-match complete-word every-match
report() { zle every-match; print -r -- $BUFFER >~/matches; exit }
zle -N report
bindkey -e "%" report' >.zshrc
zmodload zsh/zpty
zpty shell zsh -di
zpty -wn shell "$1%"
zpty -r shell >/dev/null
cat matches && rm matches
"#;

const FISH: &str = r#"set -p fish_complete_path ~/completions; complete --do-complete "$argv[1]""#;

/// `file` gives the name under which the shell looks for a program's completions; `ask` takes a line as its argument.
fn completes(shell: &str, file: fn(&str) -> String, ask: &[&str]) {
    need_programs!(shell);
    let home = Home::create();
    for program in programs() {
        home.write(format!("completions/{}", file(program)), generate(&home, program, shell));
    }
    let candidates = |line: &str| {
        let finished = home.run(shell, &[ask, &[line]].concat());
        assert_eq!(finished.assert_success().stderr, "", "completing {line:?}");
        finished.stdout
    };
    for program in programs() {
        assert_names_every_option(&home, program, &candidates(&format!("{program} --")));
    }
    let modes = candidates("mcp-fs --sandbox ");
    ["bwrap", "auto", "none"].iter().for_each(|mode| assert_contains(&modes, mode));
    assert_lacks(&modes, "project");
    assert_contains(&candidates("anyevent-mcp tools --"), "--json");
    let commands = candidates("anyevent-mcp ");
    ["tools", "call"].iter().for_each(|command| assert_contains(&commands, command));
}

#[test]
fn bash_completes_options_values_and_commands() {
    completes("bash", str::to_owned, &["-c", BASH, "bash"]);
}

#[test]
fn zsh_completes_options_values_and_commands() {
    need_level_1!();
    completes("zsh", |program| format!("_{program}"), &["-fc", ZSH, "zsh"]);
}

#[test]
fn fish_completes_options_values_and_commands() {
    completes("fish", |program| format!("{program}.fish"), &["--no-config", "-c", FISH]);
}
