//! Fits an object that must be shown, such as a to-do or a log, into the room that is left.
//!
//! Invariant: an object that was cut has `truncated`. Each round cuts a share of it, so the rounds are few.

use serde_json::{Map, Value};

use crate::text::budget::Room;

/// A member of this many bytes is not worth cutting.
const SHORT: usize = 80;
/// The first members say what the object is, so an object of no more than these keeps them even without room.
const MOST_UNCUT_MEMBERS: usize = 12;

/// Charges the object `value`, after cutting its longest members until it fits.
pub fn squeeze(room: &mut Room, mut value: Value) -> Value {
    while !room.take(&value) && value.as_object_mut().is_some_and(shrink) {
        value["truncated"] = true.into();
    }
    value
}

/// As many of the objects `values` as fit, and at least the first, so that paging gets on.
pub fn page(room: &mut Room, values: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut values = values.into_iter();
    let first = values.next().map(|first| squeeze(room, first));
    first.into_iter().chain(room.fill(values)).collect()
}

/// Returns whether there was anything to cut.
fn shrink(members: &mut Map<String, Value>) -> bool {
    if members.keys().any(|key| key.len() > SHORT) {
        members.retain(|key, _| key.len() <= SHORT);
        return true;
    }
    let sizes: Vec<_> = members.values().map(|member| member.to_string().len()).collect();
    let largest = sizes.iter().copied().max().unwrap_or(0);
    if largest <= SHORT {
        let has_many = members.len() > MOST_UNCUT_MEMBERS;
        if has_many {
            *members = std::mem::take(members).into_iter().take(sizes.len() * 3 / 4).collect();
        }
        return has_many;
    }
    for (member, _) in members.values_mut().zip(sizes).filter(|(_, size)| *size > SHORT.max(largest * 3 / 4)) {
        match member {
            Value::Array(items) => items.truncate(items.len() * 3 / 4),
            Value::String(text) => *text = text.chars().take(text.chars().count() * 3 / 4).collect(),
            other => *other = Map::new().into(),
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_key_goes_with_its_value() {
        let object = json!({"id": "A", "k".repeat(5000): 1});
        assert_eq!(squeeze(&mut Room(1000), object), json!({"id": "A", "truncated": true}));
    }

    #[test]
    fn an_object_of_many_members_fits_too_and_keeps_its_first() {
        for member in [json!(1), json!("x".repeat(100)), json!([["x".repeat(100)]])] {
            let object: Value = (0..5000).map(|key| (key.to_string(), member.clone())).collect();
            for room in [0, 2000] {
                let cut = squeeze(&mut Room(room), object.clone());
                assert!(cut.to_string().len() < room.max(1000) && cut["truncated"] == true, "{cut}");
                assert!(cut.get("0").is_some());
            }
        }
    }
}
