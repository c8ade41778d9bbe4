//! Races a kept-alive `request` against running curl, and weighs a filter over 1 GB.

#[path = "../web/site.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
pub mod site;

use std::io::Write;
use std::time::Duration;

use self::site::Site;
use crate::measure::{race, system_program, time_process};
use crate::support::{Home, built_program, json};
use crate::table::{Figure, Row, Table};
use crate::wire::Wire;

pub fn run(table: &mut Table) {
    if !built_program("mcp-http").is_file() {
        return;
    }
    let home = Home::create();
    home.rules("http-default", "[rule]\ndecision=allow\naction=GET\nsandbox-grants=private-network\n");
    if table.wants("web/request") {
        race_curl(&home, table);
    }
    if table.wants("web/grep") {
        grep_a_gigabyte(&home, table);
    }
}

fn open(home: &Home) -> Wire {
    Wire::open(&mut home.server_command("mcp-http", &["--quiet"]))
}

fn race_curl(home: &Home, table: &mut Table) {
    let page = "0123456789abcde\n".repeat(256);
    let site = Site::serving("Content-Type: text/plain", page.clone());
    let (mut server, mut curl) = (open(home), system_program(home, "curl", &["-s", &site.url("/")]));
    let request = || -> Duration {
        let (time, reply) = server.call("request", json!({"url": site.url("/")}));
        assert_eq!(reply.object()["body"], page);
        time
    };
    let [ours, curl] = race(20, 5, [Box::new(request), Box::new(|| time_process(&mut curl).0)]);
    table.add(Row::new("web/request", "`request` of 4 KiB, kept alive", ours).beside("`curl`", curl).at_most(0.5));
}

fn grep_a_gigabyte(home: &Home, table: &mut Table) {
    let site = Site::start(|_, mut socket| {
        let megabyte = format!("{}\n", "hay ".repeat(25).trim_end()).repeat(10_000);
        write!(socket, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 1000 * megabyte.len() + "needle\n".len())?;
        (0..1000).try_for_each(|_| socket.write_all(megabyte.as_bytes()))?;
        socket.write_all(b"needle\n")
    });
    let mut server = open(home);
    let (time, reply) = server.call("request", json!({"url": site.url("/"), "grep": "needle", "timeout": 600}));
    assert_eq!(reply.object()["body"], "needle\n");
    let peak = Figure::Bytes(server.process().figure("status", "VmHWM").unwrap() * 1024);
    let row = Row::new("web/grep", "Peak memory for `grep` over a 1 GB body", peak);
    table.add(row.beside("the limit", Figure::Bytes(30_000_000)).also("time", time).at_most(1.0));
}
