//! Runs programs inside bubblewrap, with the mounts that a permit grants.
