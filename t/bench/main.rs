//! Races our programs against their peers.

fn main() {}
