//! Mutated to-do files.

use serde_json::{Value, json};

use super::tests::{STYLES, fields};
use super::{Item, List, Priority, folded};
use crate::fuzz::fuzz_times;

/// Every item but the one with this ID.
fn others(list: &List, id: &str) -> Vec<Value> {
    list.items.iter().filter(|item| folded(&item.id()) != id).map(Item::shown).collect()
}

#[test]
fn an_edit_is_refused_or_leaves_the_other_items_alone() {
    fuzz_times(500, &STYLES, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let Ok(old) = List::parse(&text) else { return false };
        assert_eq!(old.text(), text);
        let change = fields(json!({"title": "a: b", "description": ["c"], "note": null}));
        for (id, edited) in [
            ("new", old.with_new("app", Priority::High, vec![fields(json!({"id": "new"}))])),
            ("a", old.get("a").and_then(|item| old.with_changes(&[(item, change)]))),
            ("a", old.without("a")),
            ("b", List::parse(&text).and_then(|list| list.with_moved("b", None, Some(Priority::Low)))),
        ] {
            if let Ok(new) = edited {
                assert_eq!(others(&List::parse(&new.text()).unwrap(), id), others(&old, id), "{}", new.text());
            }
        }
        true
    });
}
