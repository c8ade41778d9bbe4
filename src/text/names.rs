//! Finds the name that someone probably meant.

/// Longer input is no slip of the finger, and comparing it would be slow.
const LONGEST_NAME: usize = 255;

/// The candidate most like `wrong`, if any is close. Letter case does not count.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if wrong.len() > LONGEST_NAME {
        return None;
    }
    let scored = candidates.into_iter().map(|name| (likeness(wrong, name), name)).filter(|(score, _)| *score >= 0.6);
    scored.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, name)| name)
}

/// The share of their characters that two names have in common, in the same order.
fn likeness(one: &str, other: &str) -> f32 {
    let [one, other] = [one, other].map(|name| Vec::from_iter(name.to_lowercase().chars()));
    // For each start of `other`, how many characters it shares with what has been read of `one`.
    let mut shared = vec![0; other.len() + 1];
    for letter in &one {
        let mut without_both = 0;
        for (at, theirs) in other.iter().enumerate() {
            let most = if letter == theirs { without_both + 1 } else { shared[at].max(shared[at + 1]) };
            without_both = std::mem::replace(&mut shared[at + 1], most);
        }
    }
    (2 * shared[other.len()]) as f32 / (one.len() + other.len()).max(1) as f32
}

/// The end of a message about an unknown name: the nearest one, or else all of them.
pub fn suggest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match nearest(wrong, candidates.iter().copied()) {
        Some(name) => format!("did you mean {name}?"),
        None if candidates.is_empty() => "there are none to choose from".into(),
        None => format!("choose from {}", candidates.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_gets_one_name_and_a_guess_gets_all() {
        assert_eq!(suggest("Max_Line", ["path", "max_lines", "max_bytes"]), "did you mean max_lines?");
        assert_eq!(suggest("zzz", ["path", "depth"]), "choose from path, depth");
    }

    #[test]
    fn likeness_counts_each_shared_character_once_and_in_order() {
        assert_eq!([likeness("abcd", "ACbD"), likeness("aaa", "a"), likeness("é", "")], [0.75, 0.5, 0.0]);
    }
}
