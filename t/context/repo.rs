//! Reading, writing and listing files.

use super::*;

#[test]
fn files_are_written_read_and_listed() {
    let home = Home::create();
    home.write("project/image.png", b"\x89PNG\r\n\x1A\n");
    let mut server = serve(&home, &[]);
    let written = server.call("repo_write", json!({"path": "a/b.txt", "content": "héllo\n"})).object();
    assert_eq!(
        (written, home.read("project/a/b.txt")),
        (json!({"path": "a/b.txt", "written": true}), "héllo\n".into())
    );
    let mut read = |arguments| server.call("repo_read", arguments).object();
    assert_eq!(
        read(json!({"path": "a/b.txt"})),
        json!({"path": "a/b.txt", "exists": true, "content": "héllo\n", "size": 7})
    );
    assert_eq!(read(json!({"path": "a/b.txt", "offset": 1, "max_bytes": 3}))["nextOffset"], 4);
    assert_eq!(read(json!({"path": "x/y"})), json!({"path": "x/y", "exists": false, "content": ""}));
    assert_eq!(read(json!({"path": "image.png"}))["data"], "iVBORw0KGgo=");
    let entries = json!([{"name": "a", "isDirectory": true}, {"name": "image.png", "isDirectory": false}]);
    assert_eq!(server.call("repo_list", json!({})).object(), json!({"path": ".", "entries": entries}));
    server.call("repo_read", json!({"path": "a"})).assert_tool_error("it is a directory");
}

#[test]
fn a_long_directory_comes_in_pages() {
    let home = Home::create();
    let names: Vec<_> = (100..400).map(|n| n.to_string()).collect();
    names.iter().for_each(|name| home.write(format!("project/{name}"), ""));
    let (mut server, mut got, mut cursor) = (serve(&home, &["-s", "max_result_bytes=4000"]), Vec::new(), json!(""));
    while !cursor.is_null() {
        let page = server.call("repo_list", json!({"cursor": cursor})).object();
        assert!(page.to_string().len() <= 4000);
        got.extend(each(&page["entries"], "name"));
        cursor = page["nextCursor"].clone();
    }
    assert_eq!(got, names);
}
