//! Reads a cookie's `Expires` in any of the forms that servers use (RFC 6265, section 5.1.1).

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Unix seconds.
pub fn parse(text: &str) -> Option<i64> {
    let (mut time, mut day, mut month, mut year) = (None, None, None, None);
    for token in text.split(|c: char| !c.is_ascii_alphanumeric() && c != ':') {
        let named = MONTHS.iter().position(|name| token.get(..3).is_some_and(|it| it.eq_ignore_ascii_case(name)));
        match (clock_time(token), number(token, 1, 2), named, number(token, 2, 4)) {
            (Some(found), ..) if time.is_none() => time = Some(found),
            (_, Some(found), ..) if day.is_none() => day = Some(found),
            (_, _, Some(found), _) if month.is_none() => month = Some(found as i64 + 1),
            (.., Some(found)) if year.is_none() => year = Some(found),
            _ => {}
        }
    }
    let year = match year? {
        short @ 0..70 => short + 2000,
        short @ 70..100 => short + 1900,
        year => year,
    };
    let (day, ([hour, minute, second], month)) = (day?, time.zip(month)?);
    let is_valid = (1..=31).contains(&day) && year > 1600 && hour < 24 && minute < 60 && second < 60;
    is_valid.then(|| ((days_since_1970(year, month, day) * 24 + hour) * 60 + minute) * 60 + second)
}

fn number(token: &str, min_digits: usize, max_digits: usize) -> Option<i64> {
    let digits = token.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok().filter(|_| (min_digits..=max_digits).contains(&digits.len()))
}

fn clock_time(token: &str) -> Option<[i64; 3]> {
    let mut fields = token.split(':').map(|field| number(field, 1, 2));
    Some([fields.next()??, fields.next()??, fields.next()??])
}

/// Counts in years that start in March, which puts the leap day last.
fn days_since_1970(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month <= 2 { (year - 1, month + 9) } else { (year, month - 3) };
    year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_http_forms_agree() {
        for text in ["Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"] {
            assert_eq!(parse(text), Some(784_111_777), "{text}");
        }
        assert_eq!(parse("Thu, 29-Feb-24 12:34:56 GMT"), Some(1_709_210_096));
        assert_eq!([parse("0"), parse("32 Jan 2030 00:00:00"), parse("1 Jan 2030")], [None; 3]);
    }
}
