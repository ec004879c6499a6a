//! Ranks passages that are searched once or twice, by reading them instead of indexing them.

use std::collections::HashMap;

use super::words::{folded, for_each_word, query_words, stem, unescaped};
use super::{Engine, per_length, rarity};

/// Returns a score for each of `passages`: zero if it shares no term with `query`.
pub fn scan<'a>(
    engine: Engine,
    query: &str,
    passages: impl ExactSizeIterator<Item = &'a str>,
) -> Vec<f32> {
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

    let mean_length = lengths.iter().sum::<f32>() / lengths.len() as f32;
    for posting in postings {
        let rarity = rarity(posting.len(), lengths.len());
        for (index, frequency) in posting {
            scores[index] +=
                engine.weigh(frequency * per_length(lengths[index], mean_length), rarity);
        }
    }
    scores
}

/// A query's distinct stems.
struct Terms {
    stems: Vec<String>,
    /// The query's own words in lower case, each with its place in `stems`.
    words: HashMap<String, usize>,
    /// Which first bytes they have, to pass over most ASCII words at a glance.
    initials: [bool; 256],
    lowercase: String,
}

impl Terms {
    fn of(query: &str) -> Self {
        let mut terms = Self {
            stems: Vec::new(),
            words: HashMap::new(),
            initials: [false; 256],

            lowercase: String::new(),
        };
        for word in query_words(query) {
            let stem = stem(&word).into_owned();
            let place = terms.stems.iter().position(|known| *known == stem).unwrap_or_else(|| {
                terms.stems.push(stem);
                terms.stems.len() - 1
            });
            terms.initials[usize::from(word.as_bytes()[0])] = true;
            terms.words.insert(word, place);
        }
        terms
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
        let stem = stem(word);
        self.stems.iter().position(|known| *known == stem)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(query: &str, passages: &[&str]) -> usize {
        let scores = scan(Engine::Bm25, query, passages.iter().copied());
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
