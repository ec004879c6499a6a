//! Answers "highest" and "latest" with the rows or records that are.

use std::sync::LazyLock;

use regex::Regex;

use crate::rank::query_words;

const LOW: [&str; 16] = [
    "lowest",
    "smallest",
    "least",
    "fewest",
    "min",
    "minimum",
    "earliest",
    "oldest",
    "first",
    "shortest",
    "cheapest",
    "coldest",
    "worst",
    "weakest",
    "shallowest",
    "bottom",
];
const HIGH: [&str; 8] = ["most", "max", "maximum", "top", "last", "peak", "recent", "newest"];

/// These end like superlatives.
const NOT_SUPERLATIVES: [&str; 14] = [
    "test", "request", "interest", "forest", "west", "rest", "guest", "digest", "manifest",
    "suggest", "ingest", "contest", "harvest", "nest",
];

/// The other end counts for this much, since "oldest" and "worst" may be either.
const OTHER_END_SHARE: f32 = 0.7;
const RUNNER_UP_SHARE: f32 = 0.6;

/// For a column that the query doesn't name, and what more the likeliest columns get.
const UNNAMED_SHARE: f32 = 0.6;
const LIKELIEST_BONUS: f32 = 1.6;

const AROUND_NUMBERS: [char; 6] = [' ', '"', '$', '€', '£', '%'];

#[derive(Clone, Copy)]
pub struct Wish {
    wants_low: bool,
}

/// One column's values, each with its unit.
pub struct Column {
    /// How well its name meets the query.
    pub affinity: f32,
    pub values: Vec<(f64, usize)>,
}

impl Wish {
    pub fn in_query(query: &str) -> Option<Self> {
        let words = query_words(query);
        let is_high = |word: &str| {
            HIGH.contains(&word)
                || (word.ends_with("est")
                    && !NOT_SUPERLATIVES
                        .iter()
                        .any(|other| word == *other || (other.len() > 4 && word.ends_with(other))))
        };
        let wants_low = words.iter().any(|word| LOW.contains(&word.as_str()));
        (wants_low || words.iter().any(|word| is_high(word))).then_some(Self { wants_low })
    }

    /// Lifts the extremes of each column: of all units, and of those that best meet the query.
    pub fn lift(self, mut columns: Vec<Column>, scores: &mut [f32]) {
        let own = scores.to_vec();
        let best = own.iter().copied().fold(0.0, f32::max).max(1.0);
        let most_named = columns.iter().map(|column| column.affinity).fold(0.0, f32::max);
        let count = columns.len() as f32;
        for Column { affinity, values } in &mut columns {
            let likelihood = match most_named > 0.0 {
                true => 0.57 * *affinity / most_named + 0.43 * f32::from(*affinity >= most_named),
                false => 1.0 / count.sqrt(),
            };
            let weight = UNNAMED_SHARE + LIKELIEST_BONUS * likelihood;
            values.sort_by(
                |a, b| if self.wants_low { a.0.total_cmp(&b.0) } else { b.0.total_cmp(&a.0) },
            );
            let best_here = values.iter().map(|&(_, unit)| own[unit]).fold(0.0, f32::max);
            for (least, share) in [(0.8 * best_here, 1.0), (0.0, 0.95)] {
                let mut units =
                    values.iter().map(|&(_, unit)| unit).filter(|&unit| own[unit] >= least);
                let ends = [
                    (units.next(), 1.0),
                    (units.next(), RUNNER_UP_SHARE),
                    (units.next_back(), OTHER_END_SHARE),
                ];
                for (unit, worth) in
                    ends.into_iter().filter_map(|(unit, worth)| Some((unit?, worth)))
                {
                    scores[unit] = scores[unit].max(best * weight * share * worth);
                }
            }
        }
    }
}

/// Reads a whole number whose digits stand in groups of three, whatever parts them.
pub fn in_thousands(cell: &str) -> Option<f64> {
    let mut groups =
        cell.trim_matches(AROUND_NUMBERS).split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']);
    let first = groups.next().filter(|first| first.trim_start_matches('-').len() <= 3)?;
    let sign = if first.starts_with('-') { -1.0 } else { 1.0 };
    groups.try_fold(f64::from(first.parse::<i16>().ok()?), |sum, group| {
        let digits = group.parse::<u16>().ok().filter(|_| group.len() == 3 && sum != 0.0)?;
        Some(1000.0 * sum + sign * f64::from(digits))
    })
}

/// How one text writes its numbers and dates.
#[derive(Clone, Copy)]
pub struct Notation {
    has_decimal_comma: bool,
    is_day_first: bool,
}

impl Notation {
    pub fn of(text: &str, has_decimal_comma: bool) -> Self {
        static DAY_FIRST: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"(?-u)\b(?:1[3-9]|[23]\d)/\d\d?/\d{4}\b").ok());
        Self {
            has_decimal_comma,
            is_day_first: DAY_FIRST.as_ref().is_some_and(|date| date.is_match(text)),
        }
    }

    /// Reads a number as people write it, or a date as a number that sorts like it.
    pub fn value_of(self, cell: &str) -> Option<f64> {
        let cell = cell.trim_matches(AROUND_NUMBERS);
        if cell.len() > 32
            || !cell.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '.')
        {
            return None;
        }
        let number = match cell.contains(',') {
            true if self.has_decimal_comma => cell.replace('.', "").replace(',', ".").parse(),
            true => cell.replace(',', "").parse(),
            false => cell.parse::<f64>(),
        };
        number.ok().filter(|number| number.is_finite()).or_else(|| {
            let parts: Vec<f64> = cell
                .split(|c: char| !c.is_ascii_digit())
                .take(6)
                .map_while(|part| part.parse().ok())
                .collect();
            let (date, time) = parts.split_first_chunk::<3>()?;
            let [year, month, day] = match *date {
                [year, ..] if year > 999.0 => *date,
                [month, day, year] if year > 999.0 && cell.contains('/') && !self.is_day_first => {
                    [year, month, day]
                }
                [day, month, year] if year > 999.0 => [year, month, day],
                _ => return None,
            };
            let time = time.iter().chain(&[0.0; 3]).take(3).copied();
            Some([month, day].into_iter().chain(time).fold(year, |sum, part| 100.0 * sum + part))
        })
    }
}
