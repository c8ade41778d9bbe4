//! What a search finds, and how a pack is filled.

use super::*;

#[test]
fn a_hit_is_a_section_or_a_definition_with_its_path_and_lines() {
    let home = Home::create();
    home.write("project/README.md", "# Tool\nIntro.\n\n## Installing\nRun the kettle.\nWait.\n\n## Use\nPour.\n");
    let filler = "    step();\n".repeat(30);
    home.write("project/src/a.rs", format!("fn first() {{\n{filler}}}\n\n/// Boils.\nfn second() {{\n{filler}}}\n"));
    let mut server = serve(&home, &[]);
    let result = search(&mut server, "kettles");
    let expected = json!({
        "id": result["chunks"][0]["id"], "documentId": "file:README.md", "sourceType": "file", "path": "README.md",
        "startLine": 4, "endLine": 6, "heading": "Installing", "chunkIndex": 1, "tokenCount": 9,
        "content": "## Installing\nRun the kettle.\nWait.",
    });
    assert_eq!((&result["chunks"], &result["sourceKeys"]), (&json!([expected]), &json!(["README.md"])));
    assert_eq!(
        (&result["mode"], &result["notes"][0]),
        (&json!("text"), &json!("Searched by text alone: embeddings_url is not set."))
    );
    let hit = &search(&mut server, "boiling")["chunks"][0];
    assert_eq!([&hit["startLine"], &hit["endLine"], &hit["heading"]], [&json!(34), &json!(66), &json!("fn second()")]);
}

#[test]
fn identifiers_match_by_their_parts_and_in_any_style() {
    let home = Home::create();
    home.write("project/a.js", "parseHTTPRequest(x)");
    home.write("project/b.py", "parse_http_request(x)");
    home.write("project/c.txt", "A request to parse came by HTTP, as so many others did.");
    home.write("project/retry_policy.go", "x");
    let mut server = serve(&home, &[]);
    assert_eq!(found(&mut server, "ParseHttpRequest"), ["a.js", "b.py"]);
    assert_eq!(found(&mut server, "http").len(), 3);
    assert_eq!(found(&mut server, "http_request"), ["a.js", "b.py"]);
    assert_eq!(found(&mut server, "policy"), ["retry_policy.go"]);
    assert_eq!(found(&mut server, "requ").len(), 3, "the start of a word serves when nothing else does");
}

#[test]
fn search_syntax_is_just_text() {
    let home = Home::create();
    home.write("project/a.txt", "tea NOT coffee");
    home.write("project/b.txt", "coffee");
    let mut server = serve(&home, &[]);
    for query in ["tea NOT coffee", "tea -coffee", "name:tea AND \"coffee", "NEAR(tea coffee, 0)", "^tea* {coffee}\0'"]
    {
        assert_eq!(found(&mut server, query), ["a.txt", "b.txt"], "{query}");
    }
    for query in ["\"", "*", "_", "\u{301}", "'; DROP TABLE words; --", "🙂"] {
        assert_eq!(found(&mut server, query), NOTHING, "{query}");
    }
    assert_eq!(found(&mut server, &(0..600).map(|n| format!("tea w{n} ")).collect::<String>()[..4000]), ["a.txt"]);
    server.call("context_search", json!({"query": "x".repeat(4001)})).assert_tool_error("4000 bytes");
}

#[test]
fn files_are_read_as_people_save_them_and_others_are_passed_over() {
    let home = Home::create();
    home.write("project/crlf.md", "\u{FEFF}# One\r\nx\r\n# Two\r\nwindows\r\n");
    home.write("project/latin.txt", b"caf\xE9");
    home.write("project/wide.txt", "\u{FEFF}sixteen".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    home.write("project/ja.txt", "全文検索の設定");
    home.write("project/a\nb", "newline");
    home.write("project/binary", "skipped\0");
    home.write("project/huge.txt", "skipped ".repeat(140_000));
    home.sh("mkfifo pipe");
    let mut server = serve(&home, &[]);
    assert_eq!(search(&mut server, "windows")["chunks"][0]["startLine"], 3);
    for (query, path) in [("cafe", "latin.txt"), ("sixteen", "wide.txt"), ("検索", "ja.txt"), ("newline", "a\\x{0A}b")]
    {
        assert_eq!(found(&mut server, query), [path]);
    }
    assert_eq!(found(&mut server, "skipped"), NOTHING);
}

#[test]
fn a_rare_word_leads_among_thousands_of_common_ones() {
    let home = Home::create();
    home.write("project/many.md", "# h\nusual\n".repeat(3100));
    home.write("project/both.md", "usual rare");
    home.write("project/one.md", "other rare");
    let mut server = serve(&home, &[]);
    assert_eq!(found(&mut server, "usual rare"), ["both.md", "one.md"]);
    assert_eq!(found(&mut server, "usual absent").len(), 20);
}

#[test]
fn a_pack_is_ranked_within_its_budget_and_the_same_however_the_index_grew() {
    let home = Home::create();
    let mut grown = serve(&home, &[]);
    for n in (0..9).rev() {
        home.write(format!("project/{n}.txt"), format!("pear {}{n}", "pad ".repeat(8)));
        home.write("project/best.txt", format!("pear pear pear {n}"));
        search(&mut grown, "pear");
    }
    home.write("project/big.txt", "pear ".repeat(300));
    home.write("project/copy.txt", home.read("project/best.txt"));
    let request = json!({"query": "pear", "tokenBudget": 40});
    let pack = grown.call("context_pack", request.clone()).object();
    assert_eq!(each(&pack["chunks"], "path"), ["best.txt", "0.txt", "1.txt", "2.txt"]);
    assert_eq!(pack["tokenCount"], 34);
    assert_eq!(serve(&home, &["--name", "fresh"]).call("context_pack", request).object(), pack);
    let empty = grown.call("context_pack", json!({"query": "pear", "tokenBudget": 1, "queryId": "q"})).object();
    assert_eq!(
        (&empty["queryId"], &empty["notes"][1]),
        (&json!("q"), &json!("No hit is small enough; raise tokenBudget."))
    );
}

#[test]
fn hits_that_do_not_fit_are_counted() {
    let home = Home::create();
    (0..5).for_each(|n| home.write(format!("project/{n}"), "pear ".repeat(200)));
    let mut server = serve(&home, &["-s", "max_result_bytes=4000"]);
    assert_contains(&search(&mut server, "pear")["notes"].to_string(), "3 more hits did not fit; raise max_bytes");
    let all = server.call("context_search", json!({"query": "pear", "max_bytes": 9000})).object();
    assert_eq!(each(&all["chunks"], "path").len(), 5);
}
