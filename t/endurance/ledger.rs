//! What the replies have promised about each write.
//!
//! Invariant: every write leaves a mark of its own, so one that is lost, repeated or damaged shows at the end.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Mutex;

/// Where marks are left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Book {
    Files,
    Todos,
    Logs,
    Buffer,
    Tab,
    Site,
    Mail,
}

pub type Count = RangeInclusive<usize>;
pub const NEVER: Count = 0..=0;
pub const ONCE: Count = 1..=1;
/// After a call that failed or was cancelled.
pub const PERHAPS: Count = 0..=1;

/// How often each mark may be in its book.
#[derive(Default)]
pub struct Ledger(Mutex<HashMap<(Book, String), Count>>);

impl Ledger {
    pub fn expect(&self, book: Book, mark: &str, count: Count) {
        self.0.lock().unwrap().insert((book, mark.into()), count);
    }

    /// `text` has the marks of `book` as promised, and no others.
    pub fn check(&self, book: Book, text: &str) {
        let mut found = HashMap::new();
        for mark in text.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|word| word.starts_with("mark-")) {
            *found.entry(mark).or_insert(0) += 1;
        }
        assert!(!found.is_empty(), "nothing was written to {book:?}");
        for ((_, mark), promised) in self.0.lock().unwrap().iter().filter(|(key, _)| key.0 == book) {
            let count = found.remove(mark.as_str()).unwrap_or(0);
            assert!(promised.contains(&count), "{book:?} has {mark} {count} times, not {promised:?}");
        }
        assert!(found.is_empty(), "nobody wrote these to {book:?}: {found:?}");
    }
}
