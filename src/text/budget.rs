//! How much text a result may still take.
//!
//! Invariant: text is charged at its size inside a JSON string, so escapes cannot burst a result.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::encoded_len;

/// The largest `max_bytes` that a call may pass.
pub const MAX_BYTES_LIMIT: u64 = 4 << 20;

/// An object result travels twice, once escaped again, so this much fits into a 16 MiB message.
const ENCODED_LIMIT: usize = 5 << 20;

/// The room left in a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// Bytes of content.
    pub raw: usize,
    /// Bytes of the whole result, with content escaped as in a JSON string.
    pub encoded: usize,
}

impl Budget {
    /// The budget of a call that names none: `bytes` for everything.
    pub fn of_result(bytes: usize) -> Self {
        Self { raw: bytes, encoded: bytes.min(ENCODED_LIMIT) }
    }

    /// The budget of a call that passes `max_bytes`, which counts content only.
    pub fn of_content(bytes: usize) -> Self {
        Self { raw: bytes, encoded: ENCODED_LIMIT }
    }

    /// Sets aside room for field names, headers and the note that says how to continue.
    #[must_use]
    pub fn reserve(self, bytes: usize) -> Self {
        Self { encoded: self.encoded.saturating_sub(bytes), ..self }
    }

    /// Charges all of `text`, or nothing if it does not fit.
    pub fn take(&mut self, text: &str) -> bool {
        // Measuring first would cost each page of a long text a pass over all the rest.
        if text.len() > self.raw.min(self.encoded) {
            return false;
        }
        let encoded = encoded_len(text);
        let fits = encoded <= self.encoded;
        if fits {
            self.raw -= text.len();
            self.encoded -= encoded;
        }
        fits
    }

    /// Charges and returns the longest start of `text` that fits.
    pub fn take_start<'a>(&mut self, text: &'a str) -> &'a str {
        &text[..self.take_pieces(text.len(), &|from, to| text.get(from..to))]
    }

    /// Charges and returns the longest end of `text` that fits.
    pub fn take_end<'a>(&mut self, text: &'a str) -> &'a str {
        let end = text.len();
        &text[end - self.take_pieces(end, &|from, to| text.get(end - to..end - from))..]
    }

    /// The next page of a text, of which `rest` is left. However small the budget, paging gets on.
    pub fn page_of(mut self, rest: &str) -> &str {
        &rest[..self.take_start(rest).len().max(rest.chars().next().map_or(0, char::len_utf8))]
    }

    /// How many bytes a page in Base64 takes. However small the budget, paging gets on.
    pub fn base64_page(self) -> usize {
        self.raw.min(self.encoded / 4 * 3).max(1)
    }

    /// Charges as many of `length` bytes as fit, in ever smaller pieces. There is no `piece` that cuts a character.
    fn take_pieces<'a>(&mut self, length: usize, piece: &dyn Fn(usize, usize) -> Option<&'a str>) -> usize {
        let mut taken = 0;
        for size in [length, 4096, 64, 1] {
            while let Some(next) = (length.min(taken + size)..=length).find_map(|to| piece(taken, to)) {
                if next.is_empty() || !self.take(next) {
                    break;
                }
                taken += next.len();
            }
        }
        taken
    }
}

/// The bytes of JSON that the lists in a result may still take.
#[derive(Clone, Copy)]
pub struct Room(pub usize);

impl Room {
    /// All that is left of `budget`.
    pub fn of(budget: Budget) -> Self {
        Self(budget.raw.min(budget.encoded))
    }

    /// Charges `item` and its comma, if they fit.
    pub fn take(&mut self, item: &Value) -> bool {
        self.0.checked_sub(item.to_string().len() + 1).map(|left| self.0 = left).is_some()
    }

    /// The first of `items`, as many as fit.
    pub fn fill(&mut self, items: impl IntoIterator<Item = Value>) -> Vec<Value> {
        items.into_iter().take_while(|item| self.take(item)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_end_is_the_longest_that_fits_any_budget() {
        let text = "aé\n€\u{1}😀".repeat(12);
        let cuts = || (0..=text.len()).filter(|at| text.is_char_boundary(*at));
        for budget in (0..250).flat_map(|bytes| [Budget::of_result(bytes), Budget::of_content(bytes)]) {
            let fits = |part: &&str| part.len() <= budget.raw && encoded_len(part) <= budget.encoded;
            assert_eq!(Some({ budget }.take_start(&text)), cuts().map(|at| &text[..at]).rfind(fits));
            assert_eq!(Some({ budget }.take_end(&text)), cuts().map(|at| &text[at..]).find(fits));
        }
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(Budget::of_content(4).take_start("aé€"), "aé");
        assert_eq!(Budget::of_content(4).take_end("aé€"), "€");
        assert_eq!(Budget::of_result(5).take_start("\n\n\n"), "\n\n");
    }

    #[test]
    fn each_page_of_a_long_text_is_full_and_costs_no_pass_over_the_rest() {
        let text = "aé\n€\u{1}😀".repeat(3_000_000);
        let mut rest = &*text;
        for size in [100; 2000].into_iter().chain([20_000; 5]) {
            let mut budget = Budget::of_result(size);
            rest = &rest[budget.take_start(rest).len()..];
            assert!(!budget.take(&rest.chars().next().unwrap().to_string()));
        }
    }
}
