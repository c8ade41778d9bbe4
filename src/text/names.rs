//! Finds the name that someone probably meant.

/// Longer input is no slip of the finger, and comparing it would be slow.
const LONGEST_NAME: usize = 255;

/// The candidate most like `wrong`, if any is close. Letter case does not count.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if wrong.len() > LONGEST_NAME {
        return None;
    }
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| similar::TextDiff::from_chars(wrong.as_str(), name.to_lowercase().as_str()).ratio();
    let scored = candidates.into_iter().map(|name| (likeness(name), name)).filter(|(score, _)| *score >= 0.6);
    scored.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, name)| name)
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
}
