//! Explains why bubblewrap failed, from its own words.
//!
//! Invariant: no finding leads to running without isolation; that takes the user's `--sandbox none`.

use super::join;
use super::launch::Abilities;
use crate::error::Error;
use std::fs;
use std::path::Path;

/// What to do about a failed start.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    /// Try again without `/proc`.
    NoFreshProc,
    /// Try again without `--disable-userns`.
    CannotForbidNamespaces,
    /// Try again without `--size`.
    CannotSizeTmp,
    /// Give up.
    Fatal(Error),
}

const APPARMOR: &str = "This is how AppArmor stops user namespaces on Ubuntu 24.04 and later. Enable its profile for \
    bubblewrap alone: `sudo apt install apparmor-profiles`, `sudo ln -s \
    /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/`, `sudo apparmor_parser -r \
    /etc/apparmor.d/bwrap-userns-restrict`.";

const CONTAINER: &str = "This container may not create user namespaces or mounts. Start it with `--security-opt \
    seccomp=unconfined --security-opt apparmor=unconfined`; or, if the container is isolation enough, start mcp-fs \
    with `--sandbox none`.";

const KERNEL: &str = "User namespaces are blocked here. In a container, its seccomp profile must allow them; otherwise \
    the sysctl settings user.max_user_namespaces and kernel.unprivileged_userns_clone must not be 0.";

const OVERLAY: &str = "stage needs Linux 5.11 or later, a workdir with nothing mounted inside it, and a state directory \
    (XDG_STATE_HOME) on a local file system that is no overlay itself. Until then, run the command without stage.";

/// Judges what `bwrap` said when it was `tried`.
pub fn of(words: &str, bwrap: &Path, tried: Abilities) -> Finding {
    let said = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
    if said(&[join::FAILURE]) {
        return Finding::Fatal(error!("nothing ran: {words}\nStart the server and its client in one command instead."));
    }
    if tried.fresh_proc && said(&["mount proc"]) {
        return Finding::NoFreshProc;
    }
    // The hint after a failure to create any namespace names this sysctl too, but with a `*`.
    if tried.forbid_namespaces && said(&["disable-userns", "max_user_namespaces"]) && !said(&["new namespace"]) {
        return Finding::CannotForbidNamespaces;
    }
    if tried.sized_tmp && said(&["Unknown option --size", "--size option is not permitted"]) {
        return Finding::CannotSizeTmp;
    }
    let in_container = ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists());
    let restriction = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    let is_blocked = said(&["new namespace", "make / slave", "pivot_root", "mount tmpfs"]);
    let advice = if said(&["uid map", "RTM_NEWADDR"])
        || (is_blocked && !in_container && restriction.is_ok_and(|on| on == "1\n"))
    {
        let is_system = ["/usr/bin/bwrap", "/bin/bwrap"].iter().any(|system| bwrap == Path::new(system));
        format!(
            "{APPARMOR}{}",
            if is_system { "" } else { " The profile is tied to a path: use --bwrap /usr/bin/bwrap." }
        )
    } else if is_blocked {
        if in_container { CONTAINER } else { KERNEL }.into()
    } else if said(&["Unknown option --overlay"]) {
        "stage needs bubblewrap 0.11 or later. Have the owner install that, or run the command without stage.".into()
    } else if said(&["--overlay-src option is not permitted"]) {
        "stage needs a bubblewrap that is not setuid. Until then, run the command without stage.".into()
    } else if said(&["directories may not overlap"]) {
        "This kernel cannot stage a workdir that holds the state directory. Have the owner serve a narrower one, or \
         move XDG_STATE_HOME; until then, run the command without stage."
            .into()
    } else if said(&["overlay mount", "mount overlay"]) {
        OVERLAY.into()
    } else if said(&["Unknown option"]) {
        "Install bubblewrap 0.5 or later.".into()
    } else {
        "To see this without a client, run `mcp-fs --exec-cmd workdir-read -- true`.".into()
    };
    Finding::Fatal(error!("the sandbox could not start, so nothing ran: {words}\n{advice}"))
}
