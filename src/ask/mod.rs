//! Prompts and the ways to put them to a person.
