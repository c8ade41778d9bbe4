//! Starts mcp-http, with the tests' own resolver if it is to look up names.

use std::process::Command;

use crate::support::*;

pub const ALLOW: [&str; 2] = ["--auto-allow", "request,*"];

pub fn open(command: &mut Command) -> Session {
    Session::open(command, Revision::V2025_11)
}

/// A server that allows everything, for literal loopback addresses.
pub fn allowing(home: &Home, options: &[&str]) -> Session {
    open(home.server_command("mcp-http", options).args(ALLOW))
}

/// A library for `LD_PRELOAD`, with which these names, and no others, mean 127.0.0.1.
pub fn resolver(home: &Home, names: &[&str]) -> String {
    let (source, library) = (repository().join("t/web/resolver.c"), home.absolute("resolver.so"));
    home.run("cc", &["-shared", "-fPIC", "-o", &library, source.to_str().unwrap(), "-ldl"]).assert_success();
    names.iter().for_each(|name| home.write(format!("hosts/{name}"), "127.0.0.1"));
    home.write("lookups", "");
    library
}

/// The command for a server with that resolver.
pub fn resolving(home: &Home, names: &[&str], options: &[&str]) -> Command {
    let mut command = home.server_command("mcp-http", options);
    command.env("LD_PRELOAD", resolver(home, names));
    command
}

/// The result of a request that must succeed.
#[track_caller]
pub fn fetch(server: &mut Session, arguments: Value) -> Value {
    server.call("request", arguments).assert_ok().object()
}

pub fn note(result: &Value) -> &str {
    result["note"].as_str().unwrap_or_default()
}

pub fn allow_rule(action: &str, matcher: &str, grants: &str) -> String {
    format!("[rule]\ndecision=allow\naction={action}\nmatch.url={matcher}\nsandbox-grants={grants}\n")
}

pub fn peak_memory_mb(server: &Session) -> u64 {
    server.process().figure("status", "VmHWM").unwrap() / 1024
}
