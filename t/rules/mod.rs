//! Rule files, automatic rules and the audit trail.
