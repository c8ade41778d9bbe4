# Builds, tests and installs the programs. docs/packaging.md and docs/testing.md describe the targets.

PREFIX  ?= /usr/local
BINDIR  ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
# Where "make dist" and "make deb" leave their files.
DISTDIR ?= $(CARGO_TARGET_DIR)/dist

# A Cargo profile, and further options for "cargo build", such as --no-default-features.
PROFILE     ?= release
CARGO_FLAGS ?=
# The rows of "make bench" to run; all of them if empty.
ROWS        ?=

CARGO            ?= cargo
CARGO_TARGET_DIR ?= target
# rustup's folder, which a shell that is older than the installation does not have yet.
PATH := $(PATH):$(HOME)/.cargo/bin
export CARGO CARGO_TARGET_DIR PATH

# Cargo builds into another folder when it is given a target, even this machine's.
triple   := $(firstword $(patsubst --target=%,%,$(filter --target=%,$(subst --target ,--target=,$(strip $(CARGO_FLAGS))))) \
	$(CARGO_BUILD_TARGET))
built    := $(CARGO_TARGET_DIR)/$(addsuffix /,$(triple))$(patsubst dev,debug,$(PROFILE))
programs := $(shell awk -F'"' '/^\[/ { bin = /^\[\[bin\]\]/ } bin && /^name *=/ { print $$2 }' Cargo.toml)

# What "--generate" can print, and where it belongs under DATADIR, for the program in the shell variable p.
generated := man:man/man1/$$p.1 bash:bash-completion/completions/$$p zsh:zsh/site-functions/_$$p \
	fish:fish/vendor_completions.d/$$p.fish

# Where Vim and Neovim look for packages, under DATADIR.
plugin_folders := $(addsuffix /pack/anyevent-mcp/start/mcp-vim,vim/vimfiles nvim/site)
plugin_files   := $(shell cd vim && find . -type f)

.PHONY: all deps demo test bench reference hot-functions install uninstall dist deb
# "make -j deps test" must install before it builds.
.NOTPARALLEL:

# The programs are linked into place again at once, and one whose feature is off must not stay from an earlier build.
all:
	@rm -f $(foreach p,$(programs),"$(built)/$p")
	"$(CARGO)" build --locked --profile $(PROFILE) $(CARGO_FLAGS)
	@[ -e "$(built)/mcp-fs" ] || { echo "Cargo left no mcp-fs in $(built); set CARGO_BUILD_TARGET to its target" >&2; exit 1; }
	@touch "$(built)/.built"

deps:
	helpers/install-deps

# Only the two programs that it runs, since each takes a minute or more to link.
demo:
	"$(CARGO)" build --locked --profile $(PROFILE) $(CARGO_FLAGS) --bin mcp-fs --bin anyevent-mcp
	@helpers/demo "$(built)"

# .proverc runs topics side by side. At level 1 they take turns, as one of them compiles on every core.
test:
	@[ "$${PERL_ANYEVENT_MCP_TESTS:-0}" = 0 ] || helpers/install-tools clients models oldest-rust
	"$(CARGO)" test --locked --no-run
	PATH="$$PATH:/usr/bin/core_perl" prove --timer $(if $(filter-out 0,$(PERL_ANYEVENT_MCP_TESTS)),--jobs 1) t

bench:
	@helpers/install-tools peers >&2
	@"$(CARGO)" bench --locked --profile $(PROFILE) --bench race -- $(ROWS)

# Rewrites docs/reference from the programs' own tables.
reference:
	"$(CARGO)" build --locked
	@set -e; mkdir -p docs/reference; for p in $(programs); do \
		"$(CARGO_TARGET_DIR)/debug/$$p" --generate markdown >"docs/reference/$$p.md"; \
	done

# Rewrites the list of functions that build.rs keeps together. It needs root.
hot-functions:
	CARGO_PROFILE_RELEASE_STRIP=false "$(CARGO)" build --locked --release --bin mcp-fs
	helpers/list-hot-functions "$(CARGO_TARGET_DIR)/release/mcp-fs" >"$(CARGO_TARGET_DIR)/hot-functions.txt"
	mv "$(CARGO_TARGET_DIR)/hot-functions.txt" helpers/

# After "make", "sudo make install" needs no Cargo. The programs also embed pages and scripts.
$(built)/.built: Cargo.toml Cargo.lock build.rs $(wildcard helpers/*.rs helpers/*.txt) \
	$(shell find src bin webbrowser -type f -name '[a-z]*' ! -name '*~')
	$(MAKE) all

# A program whose Cargo feature is off was not built, and is left out.
install: $(built)/.built
	@set -e; umask 022; for p in $(programs); do \
		[ -e "$(built)/$$p" ] || continue; \
		echo "installing $(DESTDIR)$(BINDIR)/$$p"; \
		mkdir -p "$(DESTDIR)$(BINDIR)"; \
		install -m 755 "$(built)/$$p" "$(DESTDIR)$(BINDIR)/$$p"; \
		for each in $(generated); do \
			file="$(DESTDIR)$(DATADIR)/$${each#*:}"; \
			mkdir -p "$${file%/*}"; \
			"$(built)/$$p" --generate "$${each%%:*}" >"$$file"; \
		done; \
	done
	@set -e; umask 022; for folder in $(plugin_folders); do \
		echo "installing $(DESTDIR)$(DATADIR)/$$folder"; \
		for file in $(plugin_files); do install -D -m 644 "vim/$$file" "$(DESTDIR)$(DATADIR)/$$folder/$$file"; done; \
	done

uninstall:
	@set -e; for p in $(programs); do \
		echo "removing $(DESTDIR)$(BINDIR)/$$p"; \
		rm -f "$(DESTDIR)$(BINDIR)/$$p"; \
		for each in $(generated); do rm -f "$(DESTDIR)$(DATADIR)/$${each#*:}"; done; \
	done
	@for folder in $(plugin_folders); do rm -rf "$(DESTDIR)$(DATADIR)/$${folder%/*/*}"; done

dist:
	@helpers/make-dist "$(DISTDIR)"

deb: $(built)/.built
	@MAKE="$(MAKE)" helpers/make-deb "$(DISTDIR)"
