//! The string formats that MCP allows in a form.
//!
//! Invariant: dates and times follow RFC 3339 exactly; addresses are checked for their shape only.

/// What a text field must look like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A mail address.
    Email,
    /// An absolute URI.
    Uri,
    /// A calendar day.
    Date,
    /// A day and a time, with its offset from UTC.
    DateTime,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 4] = [Self::Email, Self::Uri, Self::Date, Self::DateTime];

    /// Its name in a schema.
    pub fn name(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::Uri => "uri",
            Self::Date => "date",
            Self::DateTime => "date-time",
        }
    }

    /// What to type, with an example.
    pub fn hint(self) -> &'static str {
        match self {
            Self::Email => "an address like name@example.org",
            Self::Uri => "a URI like https://example.org/page",
            Self::Date => "a date like 2030-12-31",
            Self::DateTime => "a time like 2030-12-31T17:30:00+01:00",
        }
    }

    /// Whether `text` has this format.
    pub fn fits(self, text: &str) -> bool {
        !text.contains(|c: char| c.is_whitespace() || c.is_control())
            && match self {
                Self::Email => is_email(text),
                Self::Uri => is_uri(text),
                Self::Date => is_date(text),
                Self::DateTime => text.split_once(['T', 't']).is_some_and(|(day, time)| is_date(day) && is_time(time)),
            }
    }
}

fn is_email(text: &str) -> bool {
    let is_dotted = |part: &str| part.split('.').all(|word| !word.is_empty() && !word.contains(['@', '<', '>', ',']));
    text.split_once('@').is_some_and(|(local, domain)| is_dotted(local) && is_dotted(domain))
}

fn is_uri(text: &str) -> bool {
    text.split_once(':').is_some_and(|(scheme, rest)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && !rest.is_empty()
            && !rest.contains(['<', '>', '"', '\\'])
    })
}

fn is_date(text: &str) -> bool {
    let Some([year, month, day]) = numbers(text, '-', [4, 2, 2]) else { return false };
    let days = match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    };
    (1..=12).contains(&month) && (1..=days).contains(&day)
}

fn is_time(text: &str) -> bool {
    let Some((clock, offset)) = text.find(['Z', 'z', '+', '-']).map(|at| text.split_at(at)) else { return false };
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let is_offset = match offset.strip_prefix(['+', '-']) {
        Some(offset) => matches!(numbers(offset, ':', [2, 2]), Some([0..24, 0..60])),
        None => offset.len() == 1,
    };
    is_offset && is_digits(fraction) && matches!(numbers(clock, ':', [2, 2, 2]), Some([0..24, 0..60, 0..=60]))
}

/// The numbers of exactly these widths that `separator` joins.
fn numbers<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[u32; N]> {
    let parts: [&str; N] = text.split(separator).collect::<Vec<_>>().try_into().ok()?;
    let all_fit = parts.iter().zip(widths).all(|(part, width)| part.len() == width && is_digits(part));
    all_fit.then(|| parts.map(|part| part.parse().unwrap_or_default()))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::Format::{self, *};

    #[test]
    fn each_format_tells_good_from_bad() {
        let cases: [(Format, &[&str], &[&str]); 4] = [
            (Email, &["a.b+c@example.org", "é@localhost"], &["a", "a@", "@b", "a@b@c", "a b@c", "a@b..c"]),
            (Uri, &["https://example.org/a?b#c", "urn:x:1"], &["example.org", "/a:b", "1a:b", "http:", "a:b c"]),
            (
                Date,
                &["2028-02-29", "2000-02-29"],
                &["2027-02-29", "2100-02-29", "2027-1-01", "2027-13-01", "+027-01-01"],
            ),
            (
                DateTime,
                &["2027-01-02T03:04:05Z", "2027-01-02t23:59:60.25-08:00"],
                &["2027-01-02T03:04:05", "2027-01-02T24:00:00Z", "2027-01-02T03:04:05.Z", "2027-01-02T03:04:05Z1"],
            ),
        ];
        for (format, good, bad) in cases {
            good.iter().for_each(|text| assert!(format.fits(text), "{text}"));
            bad.iter().for_each(|text| assert!(!format.fits(text), "{text}"));
            assert!(format.fits(format.hint().rsplit(' ').next().unwrap()));
        }
    }
}
