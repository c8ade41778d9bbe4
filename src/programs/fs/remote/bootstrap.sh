#!/bin/sh
# Runs on the remote host: finds an mcp-fs of the right version, or receives one, and becomes it.
# Invariant: only a copy that arrived whole, and runs, gets its name.
#
# bootstrap.rs sets the arguments, and reads the lines that start with the mark.
mark=$1 version=$2 platform=$3 size=$4 name=$5 program=$6 entry=$7

say() { printf '\n%s %s\n' "$mark" "$*"; }
fail() { say "fail $*"; exit 1; }
fits() {
    # The dynamic linker may print warnings first.
    answer=$("$1" --version </dev/null 2>&1 | head -n 20)
    printf '%s\n' "$answer" | grep -qxF "$version" && return
    answer=$(printf '%s\n' "$answer" | head -n 1)
    return 1
}
start() { say start; exec "$1" "$entry"; }

if [ -n "$program" ]; then
    case $program in \~/*) program=$HOME/${program#??} ;; esac
    fits "$program" && start "$program"
    fail "$program answers \"$answer\""
fi

found='there is no mcp-fs on its PATH'
if installed=$(command -v mcp-fs); then
    fits "$installed" && start "$installed"
    found="$installed answers \"$answer\""
fi

# No sandbox shows the state directory, so no tool can replace the copy.
case $XDG_STATE_HOME in /*) state=$XDG_STATE_HOME ;; *) state=$HOME/.local/state ;; esac
copies=$state/anyevent-mcp/remote
copy=$copies/$name
if fits "$copy"; then
    touch -c "$copy"
    start "$copy"
fi

system=$(uname -sm)
[ "$system" = "$platform" ] || fail "$found, and a program for $platform cannot run on $system"
draft=$copy.$$
trap 'rm -f "$draft"' EXIT
trap 'exit 1' HUP PIPE TERM
(umask 077 && mkdir -p "$copies" && : >"$draft") || fail "$found, and $copies cannot be written"
say send
head -c "$size" >"$draft"
[ $(($(wc -c <"$draft"))) -eq "$size" ] || fail "$found, and a copy could not be saved in $copies"
chmod 700 "$draft"
fits "$draft" || fail "$found, and a copy of this one does not run there: $answer"
mv -f "$draft" "$copy" || fail "$found, and a copy could not be saved in $copies"
find "$copies" -type f -name 'mcp-fs-*' -mtime +30 -exec rm -f {} +
start "$copy"
