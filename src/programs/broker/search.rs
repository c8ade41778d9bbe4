//! Ranks tools against a query with BM25.
//!
//! Invariant: tools of equal score keep the order in which they were given. Nothing here does I/O.

use memchr::memmem::Finder;
use serde_json::Value;

use crate::client::pin::walk;

/// BM25's usual constants: how soon a repeated word stops counting, and how much length matters.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// A word of the name counts as this many of the description.
const NAME_WEIGHT: usize = 3;
const MAX_TERMS: usize = 64;

/// The words of a tool's title, description and arguments, ready for any number of searches.
#[derive(Default)]
pub struct Words {
    /// Each as [`marked`] spells it.
    text: String,
    count: usize,
}

impl Words {
    pub fn of(definition: &str) -> Self {
        let mut words = Self::default();
        let mut add = |text: &str| {
            for_each_word(text, &mut |word| {
                words.text.extend(marked(word));
                words.count += 1;
            });
        };
        let mut tool: Value = serde_json::from_str(definition).unwrap_or_default();
        ["title", "description"].iter().for_each(|key| add(tool[key].as_str().unwrap_or_default()));
        let _ = walk(&mut tool["inputSchema"], &mut |schema| {
            add(schema["description"].as_str().unwrap_or_default());
            schema["properties"].as_object().into_iter().flatten().for_each(|(argument, _)| add(argument));
            Ok(())
        });
        words
    }
}

/// No word holds the marks, so only a whole word matches.
fn marked(word: &str) -> [&str; 3] {
    ["<", word, ">"]
}

/// The positions of the tools that have a word of `query`, best first. Each tool is its name and its other words.
pub fn rank<'a>(query: &str, tools: impl Iterator<Item = (&'a str, &'a Words)>) -> Vec<usize> {
    let mut terms = Vec::new();
    for_each_word(query, &mut |word| {
        if terms.len() < MAX_TERMS && terms.iter().all(|term| term != word) {
            terms.push(word.to_owned());
        }
    });
    let finders: Vec<_> = terms.iter().map(|term| Finder::new(&marked(term).concat()).into_owned()).collect();
    let documents: Vec<_> = tools.map(|(name, words)| count(&terms, &finders, name, words)).collect();
    let total = documents.len() as f64;
    let mean_length = documents.iter().map(|(_, length)| *length as f64).sum::<f64>() / total;
    let rarity = |term: usize| {
        let having = documents.iter().filter(|(counts, _)| counts[term] > 0).count() as f64;
        ((total - having + 0.5) / (having + 0.5)).ln_1p()
    };
    let rarities: Vec<_> = (0..terms.len()).map(rarity).collect();
    let score = |(counts, length): &(Vec<usize>, usize)| -> f64 {
        let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * *length as f64 / mean_length);
        counts.iter().zip(&rarities).map(|(count, rarity)| rarity * *count as f64 / (*count as f64 + damping)).sum()
    };
    let mut scored: Vec<_> = documents.iter().map(score).enumerate().filter(|(_, score)| *score > 0.0).collect();
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    scored.into_iter().map(|(position, _)| position).collect()
}

/// How often each term occurs in a tool, and how many words it has.
fn count(terms: &[String], finders: &[Finder], name: &str, words: &Words) -> (Vec<usize>, usize) {
    let mut counts: Vec<_> = finders.iter().map(|finder| finder.find_iter(words.text.as_bytes()).count()).collect();
    let mut length = words.count;
    for_each_word(name, &mut |word| {
        length += NAME_WEIGHT;
        if let Some(index) = terms.iter().position(|term| term == word) {
            counts[index] += NAME_WEIGHT;
        }
    });
    (counts, length)
}

/// Words in lower case. One in camel case comes whole, and then in its parts.
fn for_each_word(text: &str, take: &mut dyn FnMut(&str)) {
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if !word.contains(char::is_uppercase) {
            take(word);
            continue;
        }
        take(&word.to_lowercase());
        let mut start = 0;
        for ((_, before), (at, letter)) in word.char_indices().zip(word.char_indices().skip(1)) {
            if before.is_lowercase() && letter.is_uppercase() {
                take(&word[std::mem::replace(&mut start, at)..at].to_lowercase());
            }
        }
        if start > 0 {
            take(&word[start..].to_lowercase());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_were_prepared_once_serve_any_query_and_match_only_whole() {
        let texts = ["Sends mail.", "mail mail", "Lists <mailboxes>, by e-Mail or sendAll."];
        let words = texts.map(|text| Words::of(&serde_json::json!({"description": text}).to_string()));
        let found = |query| rank(query, ["a", "b", "c.ail"].into_iter().zip(&words));
        assert_eq!(found("MAIL"), [1, 0, 2]);
        assert_eq!([found("send"), found("ail"), found("<mailboxes>")], [[2]; 3]);
        assert!(found("mailbox ends").is_empty());
    }
}
