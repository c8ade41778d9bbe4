//! An sshd on loopback.
