//! OAuth logins and refreshes.
