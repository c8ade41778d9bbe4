//! To-dos in TODO.yaml.

use super::*;

const WRITTEN: &str = "\
# Our plan.
app:
  owner: kim  # not a list
  high-priority:
    # Asked for twice.
    - id: APP-001
      title: Remember the window size   # and position?
      done: false
      mood: {hopeful: true}
      description: [first line, second line]
      implementation-tasks: [{task: Save on exit, done: true}]

    - id: APP-002
      title: 'Ship it'
      depends-on: [app-001]
notes:
  - Keep it small.
completed:
  - date: 2026-01-05
    items: [{id: APP-007, summary: Started}]
";

fn furnished() -> (Home, Session) {
    let home = Home::create();
    home.write(TODO, WRITTEN);
    let server = serve(&home, &[]);
    (home, server)
}

#[test]
fn items_are_listed_filtered_and_found_in_any_case() {
    let (_home, mut server) = furnished();
    let expected = json!({
        "id": "APP-001", "title": "Remember the window size", "section": "app", "priority": "high", "done": false,
        "mood": {"hopeful": true}, "description": ["first line", "second line"],
        "implementationTasks": [{"task": "Save on exit", "done": true}],
    });
    assert_eq!(server.call("todo_get", json!({"id": "app-001"})).object(), expected);
    let mut count = |filter| server.call("todo_list", filter).object()["totalCount"].clone();
    assert_eq!(
        [json!({"section": "APP"}), json!({"done": true}), json!({"priority": "low"})].map(&mut count),
        [2, 0, 0]
    );
    server.call("todo_get", json!({"id": "APP-01"})).assert_tool_error("did you mean APP-001");
}

#[test]
fn an_edit_keeps_comments_unknown_keys_and_line_endings() {
    let (home, mut server) = furnished();
    for (start, ending) in [("", "\n"), ("\u{FEFF}", "\r\n")] {
        let saved = |text: &str| start.to_owned() + &text.replace('\n', ending);
        home.write(TODO, saved(WRITTEN));
        let change =
            json!({"id": "APP-001", "title": "no: #1", "done": true, "note": "Tried", "clear": ["description"]});
        assert_eq!(server.call("todo_update", change).object()["item"]["title"], "no: #1");
        let expected = WRITTEN
            .replace("Remember the window size", "\"no: #1\"")
            .replace("done: false", "done: true")
            .replace("      description: [first line, second line]\n", "")
            .replace("done: true}]\n", "done: true}]\n      note: Tried\n");
        assert_eq!(home.read(TODO), saved(&expected));
    }
}

#[test]
fn a_new_priority_moves_an_item_with_its_comments() {
    let (home, mut server) = furnished();
    server.call("todo_update", json!({"id": "APP-001", "priority": "low"})).assert_ok();
    let item = &WRITTEN[WRITTEN.find("    # Asked").unwrap()..WRITTEN.find("\n    - id: APP-002").unwrap()];
    assert_eq!(home.read(TODO), WRITTEN.replace(item, "").replace("notes:", &format!("  low-priority:\n{item}notes:")));
}

#[test]
fn the_first_item_makes_the_file_and_ids_count_on() {
    let home = Home::create();
    let mut server = serve(&home, &[]);
    assert_eq!(server.call("todo_list", json!({})).object(), json!({"items": [], "totalCount": 0}));
    server.call("todo_create", json!({"title": "One", "section": "app", "description": "a\nb"})).assert_ok();
    let item = "    - id: APP-001\n      title: One\n      done: false\n      description:\n        - a\n        - b\n";
    assert_eq!(home.read(TODO), format!("app:\n  medium-priority:\n{item}"));

    home.write(TODO, WRITTEN);
    assert_eq!(server.call("todo_create", json!({"title": "x", "section": "App"})).object()["item"]["id"], "APP-008");
    server.call("todo_delete", json!({"id": "app-008"})).assert_ok();
    assert_eq!(home.read(TODO), WRITTEN.replace("notes:", "  medium-priority:\nnotes:"));
}

#[test]
fn the_file_may_lie_where_the_original_or_the_settings_put_it() {
    let home = Home::create();
    home.write("project/docs/todo.yaml", WRITTEN);
    serve(&home, &[]).call("todo_update", json!({"id": "APP-002", "done": true})).assert_ok();
    serve(&home, &["-s", "todo_path=plan.yml"]).call("todo_create", json!({"title": "x", "section": "y"})).assert_ok();
    assert!(!home.exists(TODO) && home.read("project/plan.yml").starts_with("\"y\":"));
    assert_contains(&command(&home, &["-s", "todo_path=../x"]).run().stderr, "stays inside");
}

#[test]
fn ids_stay_unique_and_dependencies_sound() {
    let (home, mut server) = furnished();
    for (tool, arguments, error) in [
        ("todo_create", json!({"id": "app-002", "title": "x", "section": "b"}), "is taken"),
        ("todo_create", json!({"title": "x", "section": "b", "dependsOn": ["APP-009"]}), "does not exist"),
        ("todo_create", json!({"title": "x", "section": "notes"}), "cannot be a section"),
        ("todo_update", json!({"id": "APP-001", "dependsOn": ["APP-002"]}), "depend on itself"),
        ("todo_update", json!({"id": "APP-001"}), "at least one"),
        ("todo_delete", json!({"id": "APP-001"}), "APP-002 depends on APP-001"),
    ] {
        server.call(tool, arguments).assert_tool_error(error);
    }
    assert_eq!(home.read(TODO), WRITTEN);
}

#[test]
fn a_file_that_does_not_parse_is_never_overwritten() {
    let (home, mut server) = furnished();
    for (content, error) in [
        (&b"app:\n  high-priority:\n  - id: [A\n  - id: B\n"[..], "line 4"),
        (b"app: {}\n<<<<<<< HEAD\nb: {}\n", "line "),
        (b"app: {}\napp: {}\n", "line 2: the key app comes twice"),
        (b"- a list\n", "mapping of sections"),
        (b"app:\n  low-priority: [just words]\n", "line 2: low-priority must be a list of items"),
        (b"a: {}\n---\nb: {}\n", "second document"),
        (b"a: {}\n\0b: {}\n", "line 2: it has a NUL"),
        (b"a: {}\rb: {}\r", "CR alone"),
        (b"# caf\xE9\n", "UTF-8"),
        (b"\xFF\xFEa\0:\0", "UTF-16"),
    ] {
        home.write(TODO, content);
        server.call("todo_create", json!({"title": "x", "section": "app"})).assert_tool_error(error);
        server.call("todo_list", json!({})).assert_tool_error("docs/Project/TODO.yaml");
        assert_eq!(home.read_bytes(TODO), content);
    }
}

#[test]
fn changes_from_two_servers_at_once_all_arrive() {
    let home = Home::create();
    let mut servers = [serve(&home, &[]), serve(&home, &["--name", "other"])];
    let new = json!({"title": "x", "section": "a"});
    let calls: Vec<_> = (0..8).map(|n| (n % 2, servers[n % 2].begin_call("todo_create", new.clone()))).collect();
    calls.into_iter().for_each(|(server, id)| _ = servers[server].reply(id).assert_ok());
    let ids: Vec<_> = (1..=8).map(|n| format!("A-00{n}")).collect();
    assert_eq!(each(&servers[0].call("todo_list", json!({})).object()["items"], "id"), ids);
}

#[test]
fn a_long_list_comes_in_pages_even_past_a_huge_item() {
    let home = Home::create();
    let item = |n| format!("  - {{id: A-{n}, title: {}}}\n", "x".repeat(if n == 7 { 9000 } else { 300 }));
    home.write(TODO, format!("a:\n  low-priority:\n{}", (0..30).map(item).collect::<String>()));
    let (mut server, mut ids, mut offset) = (serve(&home, &["-s", "max_result_bytes=4000"]), Vec::new(), json!(0));
    while !offset.is_null() {
        let page = server.call("todo_list", json!({"offset": offset})).object();
        assert!(page.to_string().len() <= 4000);
        ids.extend(each(&page["items"], "id"));
        offset = page["nextOffset"].clone();
    }
    assert_eq!(ids, (0..30).map(|n| format!("A-{n}")).collect::<Vec<_>>());
    assert_eq!(server.call("todo_get", json!({"id": "A-7"})).object()["truncated"], true);
    assert_eq!(server.call("todo_get", json!({"id": "A-7", "max_bytes": 20_000})).object()["title"], "x".repeat(9000));
}

#[test]
fn tasks_keep_their_unknown_keys() {
    let (home, mut server) = furnished();
    let old = "a:\n  low-priority:\n  - id: A\n    implementation-tasks:\n    - task: x # c\n      done: false\n      hours: 1.5\n";
    home.write(TODO, old);
    let mut set = |tasks: Value| server.call("todo_update", json!({"id": "A", "implementationTasks": tasks})).object();
    set(json!([{"task": "x", "done": true}, {"task": "z"}]));
    assert_eq!(home.read(TODO), old.replace("false", "true") + "    - task: z\n      done: false\n");
    assert_eq!(set(json!([{"task": "z"}, {"task": "x"}]))["item"]["implementationTasks"][1]["hours"], "1.5");
}

#[test]
fn merged_keys_count_and_can_be_overridden() {
    let (home, mut server) = furnished();
    let old = "usual: &usual {done: true, note: old}\na:\n  low-priority:\n  - <<: *usual\n    id: A\n";
    home.write(TODO, format!("{old}---\n"));
    assert_eq!(server.call("todo_list", json!({"done": true})).object()["items"][0]["note"], "old");
    server.call("todo_update", json!({"id": "A", "done": false, "clear": ["note"]})).assert_ok();
    assert_eq!(home.read(TODO), format!("{old}    done: false\n    note: null\n---\n"));
    server.call("todo_update", json!({"id": "A", "priority": "high"})).assert_ok();
    assert_contains(&home.read(TODO), "high-priority:\n    - <<: *usual\n");
}

#[test]
fn a_move_never_respells_an_item() {
    let (home, mut server) = furnished();
    let braced = "{id: A, due: 2026-01-01, done: yes}";
    home.write(TODO, format!("a:\n  high-priority: [{braced}, {{id: B}}]\n  low-priority:\n  - id: C\t# why\n"));
    server.call("todo_update", json!({"id": "A", "priority": "low"})).assert_ok();
    assert_contains(&home.read(TODO), &format!("# why\n  - {braced}\n"));
    server.call("todo_update", json!({"id": "C", "priority": "high"})).assert_tool_error("move it as text");
}

#[test]
fn items_that_cannot_be_used_are_pointed_out() {
    let (home, mut server) = furnished();
    for (text, note) in [
        ("a:\n  high_priority:\n  - id: A\n", "list at line 3 is left out"),
        ("a:\n- id: A\n", "list at line 2 is left out"),
        ("a:\n  low-priority:\n  - ID: A\n", "item at line 3 has no id"),
    ] {
        home.write(TODO, text);
        assert_contains(&server.call("todo_list", json!({})).object()["notes"].to_string(), note);
    }
}
