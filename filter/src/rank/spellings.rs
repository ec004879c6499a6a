//! The parts of a query that should be found as they stand, or in another usual spelling.

use std::sync::LazyLock;

use regex::Regex;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

const MAX_PHRASES: usize = 16;

/// Returns each phrase with all its spellings: dates, numbers, quotations, and names like `a.b-c`.
pub fn phrases(query: &str) -> Vec<Vec<String>> {
    static DATE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let (day, month) = (r"(\d{1,2})(?:st|nd|rd|th)?", r"([a-z]{3,9})\.?");
        let forms = [
            r"(\d{4})[-/](\d\d?)[-/](\d\d?)".to_owned(),
            r"(\d\d?)[/.](\d\d?)[/.](\d{4})".into(),
            format!(r"{day} (?:of )?{month},? (\d{{4}})"),
            format!(r"{month} {day},? (\d{{4}})"),
            format!(r"{month}(,?) (\d{{4}})"),
        ];
        Regex::new(&format!(r"(?-u)\b(?:{})\b", forms.join("|"))).ok()
    });
    let query = query.to_lowercase();
    let dates = DATE
        .iter()
        .flat_map(|date| date.captures_iter(&query))
        .filter_map(|found| dates(found.extract().1));
    let quoted = query
        .split(['"', '“', '”', '`'])
        .skip(1)
        .step_by(2)
        .filter(|text| text.trim().contains(' '));
    let words =
        query.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let compounds = words.filter_map(|word| match number(word) {
        Some(spellings) => Some(spellings),
        None => word.contains(['.', '-', '_', '/', ':', '@']).then(|| vec![word.to_owned()]),
    });
    dates
        .chain(quoted.map(|text| vec![text.trim().to_owned()]))
        .chain(compounds)
        .take(MAX_PHRASES)
        .collect()
}

fn dates(parts: [&str; 3]) -> Option<Vec<String>> {
    let named =
        |text: &str| MONTHS.iter().position(|month| month.starts_with(text)).map(|index| index + 1);
    let (year, readings): (usize, _) = match parts.map(|part| part.parse::<usize>().ok()) {
        [Some(year @ 1000..), Some(month), Some(day)] => (year, vec![(month, day)]),
        [Some(first), Some(second), Some(year)] => (year, vec![(first, second), (second, first)]),
        [Some(day), None, Some(year)] => (year, vec![(named(parts[1])?, day)]),
        [None, Some(day), Some(year)] => (year, vec![(named(parts[0])?, day)]),
        [None, None, Some(year)] => {
            return named(parts[0])
                .map(|month| vec![format!("{year}-{month:02}"), format!("{year}/{month:02}")]);
        }
        _ => return None,
    };
    let spellings = readings.into_iter().filter_map(|(month, day)| {
        let name = MONTHS.get(month.checked_sub(1)?)?;
        let numeric = [
            format!("{year}-{month:02}-{day:02}"),
            format!("{year}/{month:02}/{day:02}"),
            format!("{year}{month:02}{day:02}"),
            format!("{month}/{day}/{year}"),
            format!("{month}/{day}/{:02}", year % 100),
            format!("{month:02}/{day:02}/{year}"),
            format!("{day:02}/{month:02}/{year}"),
            format!("{day:02}.{month:02}.{year}"),
        ];
        let written = [name, &name[..3]].map(|name| {
            [
                format!("{name} {day}, {year}"),
                format!("{day} {name} {year}"),
                format!("{day:02}-{name}-{year}"),
            ]
        });
        Some(numeric.into_iter().chain(written.into_iter().flatten()))
    });
    Some(spellings.flatten().collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

/// Returns nothing for a number that has only the one spelling which is found as a word.
fn number(word: &str) -> Option<Vec<String>> {
    let plain = word.replace(',', "");
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    if whole.is_empty()
        || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
        || (whole.len() < 4 && fraction.is_empty())
    {
        return None;
    }
    let spelt = |(thousands, point): (&str, &str)| {
        let groups: Vec<_> = whole
            .as_bytes()
            .rchunks(3)
            .rev()
            .filter_map(|group| str::from_utf8(group).ok())
            .collect();
        [groups.join(thousands), fraction.to_owned()].join(if fraction.is_empty() {
            ""
        } else {
            point
        })
    };
    Some([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")].map(spelt).into())
}

#[cfg(test)]
mod tests {
    use super::phrases;

    #[test]
    fn dates_and_numbers_have_their_usual_spellings() {
        for (query, spelling) in [
            ("rain on March 3rd, 2014?", "2014-03-03"),
            ("on 3 Mar 2014", "3/3/14"),
            ("2014-12-25", "25.12.2014"),
            ("25/12/2014", "2014-12-25"),
            ("in June 2020", "2020-06"),
            ("1,193.91 acres", "1193.91"),
            ("order 1234567", "1,234,567"),
            ("the \"dry run\" flag", "dry run"),
            ("version 1.2.4.", "1.2.4"),
        ] {
            assert!(phrases(query).concat().iter().any(|known| known == spelling), "{query}");
        }
    }
}
