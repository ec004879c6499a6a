//! Ranks passages against a query, with BM25.

mod words;

use rust_stemmers::{Algorithm, Stemmer};
use words::for_each_word;

const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;

/// Bounds the work for each word of a passage.
const MAX_QUERY_TERMS: usize = 64;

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
        for_each_word(passage, |word| {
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

/// A query's distinct stems.
struct Terms {
    stems: Vec<String>,
    /// Which first bytes the stems have, to pass over most words at a glance.
    initials: [bool; 256],
    stemmer: Stemmer,
    lowercase: String,
}

impl Terms {
    fn of(query: &str) -> Self {
        let mut terms = Self {
            stems: Vec::new(),
            initials: [false; 256],
            stemmer: Stemmer::create(Algorithm::English),
            lowercase: String::new(),
        };
        let mut words = Vec::new();
        for_each_word(query, |word| words.push(word.to_lowercase()));
        let telling = |word: &String| !FUNCTION_WORDS.contains(&word.as_str());
        if words.iter().any(telling) {
            words.retain(telling);
        }
        for word in words {
            let stem = terms.stem(&word).into_owned();
            if terms.stems.len() < MAX_QUERY_TERMS && !terms.stems.contains(&stem) {
                terms.initials[usize::from(word.as_bytes()[0])] = true;
                terms.stems.push(stem);
            }
        }
        terms
    }

    fn stem<'a>(&self, word: &'a str) -> std::borrow::Cow<'a, str> {
        if word.len() <= MAX_STEMMED_BYTES && word.is_ascii() {
            self.stemmer.stem(word)
        } else {
            word.into()
        }
    }

    fn find(&mut self, word: &str) -> Option<usize> {
        if word.is_ascii() {
            let initial = word.as_bytes().first()?.to_ascii_lowercase();
            if !self.initials[usize::from(initial)] {
                return None;
            }
            word.clone_into(&mut self.lowercase);
            self.lowercase.make_ascii_lowercase();
        } else {
            self.lowercase = word.to_lowercase();
        }
        // Stemming is the costly step, and a stem differs from its word's start in one letter at most.
        let word = self.lowercase.as_bytes();
        self.stems
            .iter()
            .find(|stem| word.starts_with(&stem.as_bytes()[..(stem.len() - 1).max(1)]))?;
        let stem = self.stem(&self.lowercase);
        self.stems.iter().position(|term| *term == stem)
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
    fn a_rare_term_outweighs_a_common_one() {
        assert_eq!(
            best("server deadlock", &["deadlock", "server server", "server", "server up"]),
            0
        );
    }
}
