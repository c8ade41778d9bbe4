//! Edits of every style in which a person may have written the file.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Fields, Latest, List, Priority};

pub const STYLES: [&str; 7] = [
    "app: # c1\n  high-priority:\n    # c2\n    - id: A # c3 €\n      title: 'é''s' # c4\n      description: # c5\n        \
     - one # c6\n        # c7 €\n        - \"two \\\" #\" # c8\n      done: false\n    - id: B\n      title: b\n# c9\n",
    "\u{FEFF}app:\r\n  High-Priority:\r\n  - title: é # c1\r\n    id: A\r\n    note: | # c2\r\n      tëxt that is longer than the buffer €\r\n      # text\r\n\r\n  \
     # c3\r\n  - id: B\r\n    description: [x, y] # c4",
    "# c1\napp: {high-priority: [{id: A, title: é, note: }, {id: B}]} # c2\n",
    "---\napp:\n    low-priority: [] # c1\n    high-priority:\n        -\n            id: A\n            title: long\n              é\n            \
     note: # c2\n            description: >-\n              folded\n        - {id: B, done: yes} # c3\nother:\n...\n",
    "app:\n  high-priority: [ # c1\n    {id: A, description: [x]}, # c2\n    {id: B},\n  ]\n  low-priority: # c3\nother: {} # c4\n",
    "app:\n  high-priority:\n  - id: B\n  - description:\n    - x # c1\n    id: A\n    note:\nnotes: [n] # c2\n",
    "x: &d [one]\napp:\n  high-priority:\n  - id: A\n    description: *d # c1\n    note: |\n    title: !!str 1\n  - id: B\n",
];

pub fn fields(value: Value) -> Fields {
    value.as_object().unwrap().clone()
}

fn assert_comments_stay(old: &str, new: &List) {
    let new = new.text();
    for comment in (1..=9).map(|number| format!("# c{number}")) {
        assert_eq!(new.matches(&comment).count(), old.matches(&comment).count(), "{comment} in:\n{new}");
    }
    assert_eq!(new.starts_with('\u{FEFF}'), old.starts_with('\u{FEFF}'));
    assert!(!old.contains('\r') || new.matches('\n').count() == new.matches("\r\n").count(), "{new:?}");
}

#[test]
fn items_of_any_style_are_added_moved_and_removed() {
    for old in STYLES {
        let list = || List::parse(old).unwrap_or_else(|fault| panic!("{fault} in:\n{old}"));
        for (section, priority) in [("APP", Priority::High), ("app", Priority::Low), ("other", Priority::Medium)] {
            let case = format!("{section} {priority:?} in:\n{old}");
            let added = list().with_new(section, priority, vec![fields(json!({"id": "C", "description": ["x"]}))]);
            assert_comments_stay(old, &added.expect(&case));
            for id in ["a", "b"] {
                let moved = list().with_moved(id, Some(section), Some(priority)).expect(&case);
                assert_eq!((moved.get(id).unwrap().priority, moved.items.len()), (priority, 2));
                assert_eq!(moved.get(id).unwrap().fields, list().get(id).unwrap().fields);
                assert_comments_stay(old, &moved);
            }
        }
        for [first, second] in [["A", "B"], ["B", "A"]] {
            assert!(list().without(first).expect(old).without(second).expect(old).items.is_empty());
        }
    }
}

#[test]
fn a_file_without_sections_gets_its_first() {
    for old in ["", "# c1", "# c1\n", "---\n# c1\n", "{} # c1\n"] {
        let new =
            List::parse(old).unwrap().with_new("app", Priority::Low, vec![fields(json!({"id": "A"}))]).expect(old);
        assert!(new.text().ends_with("app:\n  low-priority:\n    - id: A\n"), "{}", new.text());
        assert_comments_stay(old, &new);
    }
}

#[test]
fn a_line_with_a_colon_stays_a_line() {
    let list = List::parse("a:\n  low-priority:\n  - description:\n    - Steps:\n    - Fix: this\n").unwrap();
    assert_eq!(list.items[0].text("description"), "Steps:\nFix: this");
}

#[test]
fn a_change_that_an_alias_would_spread_is_refused() {
    let list = List::parse("app:\n  low-priority:\n  - {id: A, title: &t x}\n  - {id: B, title: *t}\n").unwrap();
    assert!(list.with_changes(&[(&list.items[0], fields(json!({"title": "y"})))]).is_err());
}

#[test]
fn aliases_and_nesting_cannot_exhaust_memory_or_stack() {
    let wide = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let deep = (1..9000).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
    for text in [wide.collect::<String>(), deep.collect(), "x: &x [*x]".into(), format!("x:\n{}y", "- ".repeat(50_000))]
    {
        assert!(List::parse(&format!("a0: &a0 x\n{text}")).is_err());
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = || prop_oneof!["[-a-z :#'\"\\\\\n\t,\\[{&*!|>%é]{0,8}", "(no|null|1|1e3|a -)", any::<String>()];
    let list = prop::collection::vec(text(), 1..3);
    prop_oneof![Just(Value::Null), text().prop_map(Value::from), list.prop_map(Value::from)]
}

proptest! {
    #![proptest_config(crate::fuzz::seeded(300))]

    #[test]
    fn any_text_is_kept_as_it_is_and_no_comment_is_lost(
        old in prop::sample::select(&STYLES[..]),
        id in "A|B",
        changes in prop::collection::btree_map("title|note|description|done|estimate", any_value(), 1..5),
    ) {
        let (list, changes) = (List::parse(old).unwrap(), Fields::from_iter(changes));
        let changed = list.with_changes(&[(list.get(&id).unwrap(), changes.clone())]).unwrap();
        for (key, value) in &changes {
            prop_assert_eq!(changed.get(&id).unwrap().fields.get(key).unwrap_or(&Value::Null), value);
        }
        assert_comments_stay(old, &changed);
    }
}

#[test]
fn a_text_is_parsed_again_only_if_it_differs() {
    let (latest, text) = (Latest::default(), STYLES[1]);
    let first = latest.parse(text).unwrap();
    assert!(Arc::ptr_eq(&first, &latest.parse(text).unwrap()));
    let made = latest.keep(first.without("B").unwrap());
    assert!(Arc::ptr_eq(&made, &latest.parse(&made.text()).unwrap()));
    for other in [text, &text.replace("id: B", "id: C"), text.trim_start_matches('\u{FEFF}')] {
        assert_eq!(latest.parse(other).unwrap().text(), other);
    }
    assert!(latest.parse("app: [").is_err());
}
