//! The commands with which the owner answers, reviews and changes what servers may do.

pub(super) mod answer;
pub(super) mod audit;
mod explain;
pub(super) mod pending;
pub(super) mod rules;

use crate::ask::Interface;
use crate::config::options::{Command, Opt};

const JSON: Opt = Opt::flag("json", "Print JSON lines.");
const YES: Opt = Opt::flag("yes", "Do not confirm on the terminal. Needs approve_yes = true in [global].");
const LIFETIME: Opt = Opt::value("lifetime", "SECONDS", "How long the rule lasts, where no rule editor is shown.")
    .choices(&["indefinite", "900", "57600"]);

/// The table of these commands.
pub const COMMANDS: &[Command] = &[
    Command {
        name: "pending",
        operands: "[ID]",
        help: "List the requests and questions that wait for an answer, or show one in full.",
        options: &[JSON],
        run: pending::run,
    },
    Command {
        name: "approve",
        operands: "ID",
        help: "Show a pending request and, once confirmed, let the identical call run one time.",
        options: &[Opt::flag("always", "Save a rule, so that calls like it run without asking."), YES, LIFETIME],
        run: answer::approve,
    },
    Command {
        name: "deny",
        operands: "ID",
        help: "Deny a pending request, or decline a question.",
        options: &[
            Opt::value("reason", "TEXT", "Tell the model why."),
            Opt::flag("always", "Save the narrowest rule that denies it."),
            LIFETIME,
            Opt::flag("all", "Deny everything that is pending, in place of one ID."),
        ],
        run: answer::deny,
    },
    Command {
        name: "answer",
        operands: "ID [TEXT | FIELD=VALUE...]",
        help: "Answer a pending question: in a form on the terminal, or with the values given.",
        options: &[YES],
        run: answer::answer,
    },
    Command {
        name: "audit",
        operands: "[verify]",
        help: "List what was asked, decided and done. With verify, check that no record was altered or removed.",
        options: &[
            JSON,
            Opt::value("limit", "COUNT", "List only the latest."),
            Opt::flag("denied", "List only denials."),
        ],
        run: audit::run,
    },
    Command {
        name: "explain",
        operands: "PROFILE ACTION [PATH]... [-- COMMAND...]",
        help: "Say what would be decided, by which rule, and why other rules do not match. A pending ID can take \
            the place of ACTION.",
        options: explain::OPTIONS,
        run: explain::run,
    },
    Command {
        name: "check-rules",
        operands: "PROFILE",
        help: "Report the rules that are invalid, shadowed or expired. Fails if any is invalid.",
        options: &[JSON],
        run: |args| rules::check(&rules::file_of_profile(args)?, args),
    },
    Command {
        name: "manage-rules",
        operands: "PROFILE",
        help: "Delete and reorder the rules of a profile such as fs-code, with YAD or else on the terminal.",
        options: Interface::OPTIONS,
        run: |args| rules::manage(&rules::file_of_profile(args)?, args),
    },
    Command {
        name: "edit-rules",
        operands: "PROFILE",
        help: "Open the rules of a profile in $VISUAL, $EDITOR, sensible-editor or vi, then report as check-rules does.",
        options: &[],
        run: |args| rules::edit(&rules::file_of_profile(args)?, args),
    },
    Command {
        name: "manage-rules-file",
        operands: "FILE",
        help: "As manage-rules, for any rule file.",
        options: Interface::OPTIONS,
        run: |args| rules::manage(rules::named_file(args)?, args),
    },
    Command {
        name: "edit-rules-file",
        operands: "FILE",
        help: "As edit-rules, for any rule file.",
        options: &[],
        run: |args| rules::edit(rules::named_file(args)?, args),
    },
];
