//! Ranks passages against a query, with BM25.

mod words;

use std::borrow::Cow;
use std::collections::HashMap;

use rust_stemmers::{Algorithm, Stemmer};
use words::{for_each_word, unescaped};

const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;

/// Bounds the work for each word of a passage.
const MAX_QUERY_WORDS: usize = 128;

/// Longer words are hashes or encoded data, which have no stem.
const MAX_STEMMED_BYTES: usize = 40;

/// These are rare in logs and code, where they would pass for telling words.
const FUNCTION_WORDS: &[&str] = &[
    "a", "about", "an", "and", "are", "as", "at", "be", "by", "can", "did", "do", "does", "for",
    "from", "has", "have", "how", "i", "in", "is", "it", "its", "me", "my", "of", "on", "or",
    "that", "the", "there", "this", "to", "was", "were", "what", "when", "where", "which", "who",
    "why", "with",
];

/// Returns a score for each of `passages`: zero if it shares no term with `query`.
///
/// A result is searched once or twice, so this scans the passages instead of indexing them.
pub fn bm25<'a>(query: &str, passages: impl ExactSizeIterator<Item = &'a str>) -> Vec<f32> {
    let mut scores = vec![0.0; passages.len()];
    let mut terms = Terms::of(query);
    if terms.stems.is_empty() {
        return scores;
    }
    let mut lengths = Vec::with_capacity(scores.len());
    let mut postings = vec![Vec::<(usize, f32)>::new(); terms.stems.len()];
    for (index, passage) in passages.enumerate() {
        let mut length = 1.0;
        for_each_word(&unescaped(passage), |word| {
            length += 1.0;
            if let Some(term) = terms.find(word) {
                match postings[term].last_mut() {
                    Some((last, frequency)) if *last == index => *frequency += 1.0,
                    _ => postings[term].push((index, 1.0)),
                }
            }
        });
        lengths.push(length);
    }

    let count = lengths.len() as f32;
    let mean_length = lengths.iter().sum::<f32>() / count;
    for posting in postings {
        let holders = posting.len() as f32;
        let rarity = ((count - holders + 0.5) / (holders + 0.5)).ln_1p();
        for (index, frequency) in posting {
            let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths[index] / mean_length;
            scores[index] +=
                rarity * frequency * (SATURATION + 1.0) / (frequency + SATURATION * length);
        }
    }
    scores
}

fn folded(word: &str) -> impl Iterator<Item = char> {
    word.chars().flat_map(char::to_lowercase).map(|c| if c == 'ς' { 'σ' } else { c })
}

/// A query's distinct stems.
struct Terms {
    stems: Vec<String>,
    /// The query's own words in lower case, each with its place in `stems`.
    words: HashMap<String, usize>,
    /// Which first bytes they have, to pass over most ASCII words at a glance.
    initials: [bool; 256],
    stemmer: Stemmer,
    lowercase: String,
}

impl Terms {
    fn of(query: &str) -> Self {
        let mut terms = Self {
            stems: Vec::new(),
            words: HashMap::new(),
            initials: [false; 256],
            stemmer: Stemmer::create(Algorithm::English),
            lowercase: String::new(),
        };
        let mut words = Vec::new();
        for_each_word(query, |word| words.push(folded(word).collect()));
        let telling = |word: &String| !FUNCTION_WORDS.contains(&word.as_str());
        if words.iter().any(telling) {
            words.retain(telling);
        }
        for word in words.into_iter().take(MAX_QUERY_WORDS) {
            let stem = terms.stem(&word).unwrap_or(Cow::Borrowed(&word)).into_owned();
            let place = terms.stems.iter().position(|known| *known == stem).unwrap_or_else(|| {
                terms.stems.push(stem);
                terms.stems.len() - 1
            });
            terms.initials[usize::from(word.as_bytes()[0])] = true;
            terms.words.insert(word, place);
        }
        terms
    }

    fn stem<'a>(&self, word: &'a str) -> Option<Cow<'a, str>> {
        (word.len() <= MAX_STEMMED_BYTES && word.is_ascii()).then(|| self.stemmer.stem(word))
    }

    fn find(&mut self, word: &str) -> Option<usize> {
        let initial = word.as_bytes().first()?.to_ascii_lowercase();
        if initial.is_ascii() && !self.initials[usize::from(initial)] {
            return None;
        }
        self.lowercase.clear();
        self.lowercase.extend(folded(word));
        let word = self.lowercase.as_str();
        if let Some(&place) = self.words.get(word) {
            return Some(place);
        }
        // Stemming is the costly step, and nearly every word starts with all but the last of its
        // stem.
        let may_stem_to =
            |stem: &String| word.as_bytes().starts_with(&stem.as_bytes()[..stem.len() - 1]);
        if !word.is_ascii() || !self.stems.iter().any(may_stem_to) {
            return None;
        }
        let stem = self.stem(word)?;
        self.stems.iter().position(|known| *known == stem)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(query: &str, passages: &[&str]) -> usize {
        let scores = bm25(query, passages.iter().copied());
        (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap()
    }

    #[test]
    fn matches_stems_identifier_parts_and_other_scripts() {
        let passages = ["fn retryPolicies()", "Столица России", "東京都の人口", "what is the time"];
        assert_eq!(best("what is the policy for retries?", &passages), 0);
        assert_eq!(best("столица", &passages), 1);
        assert_eq!(best("東京の人口は", &passages), 2);
    }

    #[test]
    fn matches_through_escapes_and_irregular_forms() {
        let passages = [
            r"one\ndeadlock",
            r"Z\u00fcrich",
            r"C:\users\temp",
            "私の猫は黒い",
            "dying",
            "ΟΔΟΣ",
            "other",
        ];
        let queries = ["deadlock", "zürich", "users temp", "猫", "dying", "οδος"];
        assert_eq!(queries.map(|query| best(query, &passages)), [0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_rare_term_outweighs_a_common_one() {
        assert_eq!(
            best("server deadlock", &["deadlock", "server server", "server", "server up"]),
            0
        );
    }
}
