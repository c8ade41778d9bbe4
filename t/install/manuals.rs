//! Manual pages, rendered by groff.

use super::{assert_names_every_option, generate};
use crate::support::{Home, Revision, Run, Session, assert_contains, programs, servers};

#[track_caller]
fn render(home: &Home, program: &str) -> String {
    let mut groff = home.command("groff", &["-man", "-Tutf8", "-ww", "-P-cbou", "-rHY=0", "-rLL=200n"]);
    let rendered = groff.run_with_input(generate(home, program, "man"));
    assert_eq!(rendered.assert_success().stderr, "", "groff warns about the page of {program}");
    rendered.stdout
}

#[test]
fn every_page_renders_without_a_warning_and_names_every_option() {
    need_programs!("groff");
    let home = Home::create();
    for program in programs() {
        let page = render(&home, program);
        for part in [&format!("{}(1)", program.to_uppercase()), "\nNAME\n", "\nSYNOPSIS\n", "\nOPTIONS\n"] {
            assert_contains(&page, part);
        }
        assert_names_every_option(&home, program, &page);
    }
}

#[test]
fn the_page_of_a_server_names_its_tools() {
    need_programs!("groff");
    let home = Home::create();
    for server in servers() {
        let page = render(&home, server);
        let tools = Session::open(&mut home.server_command(server, &[]), Revision::V2025_11).tool_names();
        tools.iter().filter(|tool| *tool != "meta-instructions").for_each(|tool| assert_contains(&page, tool));
    }
}

#[test]
fn generating_needs_no_home_and_survives_broken_settings() {
    let home = Home::create();
    home.settings("not a line of INI\n");
    for program in programs() {
        let homeless = home.command(program, &["--generate", "man"]).env_clear().run();
        assert_eq!(homeless.assert_success().stdout, generate(&home, program, "man"));
    }
    assert!(!home.state_dir().exists());
}
