//! The generated pages in docs/reference.

use crate::support::{Home, programs, repository};

#[test]
fn the_reference_pages_match_the_programs() {
    let home = Home::create();
    for program in programs() {
        let page =
            std::fs::read_to_string(repository().join(format!("docs/reference/{program}.md"))).unwrap_or_default();
        let generated = home.run(program, &["--generate", "markdown"]);
        assert!(
            generated.assert_success().stdout == page,
            "docs/reference/{program}.md is stale; run `make reference`"
        );
    }
}
