//! Holds things between calls, within limits of age, number and size. The oldest go first.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sys::lock;

/// As long as a request stays pending.
pub const LIFETIME: Duration = crate::ask::queue::LIFETIME;

const MAX_ITEMS: usize = 256;

pub struct Shelf<T> {
    max_bytes: usize,
    items: Mutex<VecDeque<Item<T>>>,
}

struct Item<T> {
    key: String,
    since: Instant,
    bytes: usize,
    value: T,
}

impl<T: Clone> Shelf<T> {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, items: Mutex::default() }
    }

    pub fn put(&self, key: String, value: T, bytes: usize) {
        let mut items = lock(&self.items);
        items.retain(|item| item.since.elapsed() < LIFETIME);
        let mut total = bytes + items.iter().map(|item| item.bytes).sum::<usize>();
        while total > self.max_bytes || items.len() >= MAX_ITEMS {
            let Some(oldest) = items.pop_front() else { break };
            total -= oldest.bytes;
        }
        items.push_back(Item { key, since: Instant::now(), bytes, value });
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.items).is_empty()
    }

    pub fn get(&self, key: &str) -> Option<T> {
        lock(&self.items).iter().find(|item| item.answers_to(key)).map(|item| item.value.clone())
    }

    pub fn take(&self, key: &str) -> Option<T> {
        let mut items = lock(&self.items);
        let index = items.iter().position(|item| item.answers_to(key))?;
        items.remove(index).map(|item| item.value)
    }
}

impl<T> Item<T> {
    fn answers_to(&self, key: &str) -> bool {
        self.key == key && self.since.elapsed() < LIFETIME
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_room() {
        let shelf = Shelf::new(10);
        for key in ["a", "b", "c"] {
            shelf.put(key.into(), key, 4);
        }
        assert_eq!(
            [shelf.get("a"), shelf.take("b"), shelf.get("b"), shelf.get("c")],
            [None, Some("b"), None, Some("c")]
        );
    }
}
