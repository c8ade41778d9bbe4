//! What a server tells the model about itself.

use super::for_every_server;
use crate::support::{Home, Revision, Session, assert_contains, assert_lacks, json, servers};

fn instructions(session: &mut Session) -> String {
    session.handshake(json!({})).result()["instructions"].as_str().unwrap().to_owned()
}

#[test]
fn instructions_are_short_and_the_same_in_every_revision() {
    let home = Home::create();
    for server in servers() {
        let texts =
            Revision::ALL.map(|each| instructions(&mut Session::start(&mut home.server_command(server, &[]), each)));
        assert!((1..2048).contains(&texts[0].chars().count()), "{server}: {}", texts[0]);
        assert!(texts.iter().all(|text| *text == texts[0]), "{server}: {texts:#?}");
    }
}

#[test]
fn the_last_tool_gives_the_full_instructions_in_its_description_and_its_result() {
    for_every_server(&[], |mut session, _| {
        session.handshake(json!({}));
        let tool = session.tools().pop().unwrap();
        let full = session.call("meta-instructions", json!({})).text();
        assert_eq!(tool["name"], "meta-instructions");
        assert_eq!(tool["description"], format!("Server instructions. Call for full text if truncated.\n\n{full}"));
    });
}

#[test]
fn custom_instructions_come_first_everywhere() {
    for_every_server(&["--custom-instructions", "  Answer in Latin.\n"], |mut session, _| {
        let opening = instructions(&mut session);
        assert!(opening.starts_with("Answer in Latin.\n\n"), "{opening}");
        assert!(opening.ends_with("\n\nFull instructions: meta-instructions tool description."), "{opening}");
        assert!(session.call("meta-instructions", json!({})).text().starts_with("Answer in Latin.\n\n"));
        assert_contains(session.tools().last().unwrap()["description"].as_str().unwrap(), "\n\nAnswer in Latin.\n\n");
    });
}

#[test]
fn the_option_replaces_the_custom_instructions_of_the_settings() {
    let home = Home::create();
    home.settings("[program mcp-fs]\ncustom_instructions = From the file.\n");
    let with = |options| instructions(&mut Session::start(&mut home.fs_command(options), Revision::V2025_11));
    assert!(with(&[]).starts_with("From the file.\n\n"));
    assert_lacks(&with(&["--custom-instructions", "From the option."]), "From the file.");
}

#[test]
fn mcp_fs_recommends_read_lines_for_code() {
    let home = Home::create();
    assert_contains(&instructions(&mut Session::start(&mut home.fs_command(&[]), Revision::V2026_07)), "read-lines");
}

#[test]
fn no_rule_can_withhold_the_instructions() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--auto-deny", "*"]);
    fs.call("list", json!({})).assert_tool_error("Permission denied");
    assert_contains(&fs.call("meta-instructions", json!({})).text(), "workdirs");
}
