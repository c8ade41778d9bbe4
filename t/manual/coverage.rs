//! No example without a test, and the list of those that a test cannot run in full.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::{Example, repository};

/// A real systemd starts these with a script in place of the tunnel, and frp's file is only parsed. All other examples
/// run in full, with a server of the test's own for each host that they name.
const IN_PART: [(&str, &str); 5] = [
    ("services.md#cloudflared", "It needs an account with Cloudflare."),
    ("services.md#ngrok", "It needs an account with ngrok."),
    ("services.md#openais-tunnel-for-chatgpt", "It needs an account with OpenAI."),
    ("services.md#frp", "Debian 12 has no package of frp."),
    ("services.md#frp 2", "Debian 12 has no package of frp."),
];

/// The places that the Rust files below `dir` take examples from.
fn taken(dir: &Path) -> BTreeSet<String> {
    let mut places = BTreeSet::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            places.extend(taken(&path));
        } else if path.extension().is_some_and(|end| end == "rs") {
            let source = fs::read_to_string(path).unwrap();
            let code: String = source.lines().map(str::trim).filter(|line| !line.starts_with("//")).collect();
            places.extend(code.split("Example::at(\"").skip(1).map(|rest| rest.split('"').next().unwrap().into()));
        }
    }
    places
}

#[test]
fn every_example_is_taken_by_a_test() {
    let shown: Vec<String> = Example::all().into_iter().map(|example| example.place).collect();
    let (places, taken) = (BTreeSet::from_iter(shown.clone()), taken(&repository().join("t")));
    assert_eq!(places.len(), shown.len(), "two headings of a page have one name");
    assert_eq!(Vec::from_iter(places.difference(&taken)), [""; 0], "run these with Example::at; see docs/testing.md");
    assert_eq!(Vec::from_iter(taken.difference(&places)), [""; 0], "tests take these, but the manual lacks them");
    for (place, _) in IN_PART {
        assert!(places.contains(place), "{place} is gone; take it off the list");
    }
}

#[test]
fn examples_are_found_in_every_form_that_markdown_has() {
    let page = "# T\n    a\n\n    b\n\ntext\n    more text\n\n## A `b`\n```sh\n## c\n```\n~~~\nd\n~~~\n\n\
                1. Step\n\n       e\n\n   ```\n   f\n   ```\n\n\tg\n";
    let found: Vec<_> = Example::on("p", page).iter().map(|it| format!("{}={}", it.place, &**it)).collect();
    assert_eq!(found, ["p=a\n\nb\n", "p#a-b=## c\n", "p#a-b 2=d\n", "p#a-b 3=e\n", "p#a-b 4=f\n", "p#a-b 5=g\n"]);
}
