//! Ranks the tools of a catalog, which are searched many times.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::words::{folded, for_each_word, foreign_share, is_function_word, query_words, stem};
use super::{Embedding, Engine, Model, per_length, rarity, spaced};

/// What a word counts for in each of [`Entry::fields`].
const FIELD_WEIGHTS: [f32; 6] = [3.0, 3.0, 2.0, 1.0, 0.3, 0.3];

/// Bounds the time to index a tool. A model reads less than this anyway.
const MAX_FIELD_BYTES: usize = 4096;

/// Beside a cosine's weight of one: a perfect match of keywords, and the match word by word.
const KEYWORD_WEIGHT: f32 = 0.32;
const WORD_BY_WORD_WEIGHT: f32 = 0.3;

/// In a long description the model loses sight of the name, and of each thing that the tool does.
/// So it also reads the name alone, and with each of the first sentences.
const NAME_WEIGHT: f32 = 0.3;
const SENTENCES_WEIGHT: f32 = 0.67;
const MAX_SENTENCES: usize = 5;

/// A query says what someone wants, and is read once more as the description of a tool.
const AS_DESCRIPTION: &str = "tool to ";
const AS_DESCRIPTION_WEIGHT: f32 = 0.7;

/// How many of the best are compared word by word.
const SHORT_LIST: usize = 20;

/// By meaning, everything is a match of some sort.
const MAX_HITS_BY_MEANING: usize = 50;

/// A tool, as a search sees it.
#[derive(Debug, Default)]
pub struct Entry<'a> {
    /// Its server's own name for it.
    pub name: &'a str,
    /// The words that the operator gave its server.
    pub tags: String,
    /// Its server's name.
    pub server: &'a str,
    /// Its title and description, on one line.
    pub description: String,
    /// What its server is for.
    pub purpose: &'a str,
    /// The names and descriptions of its parameters.
    pub parameters: String,
}

impl Entry<'_> {
    /// Returns all that its embedding depends on.
    pub fn summary(&self) -> String {
        format!("{}: {}", self.heading(), clipped(&self.description))
    }

    /// Returns its embedding, or nothing if the model is failing.
    pub fn embed(&self, model: &dyn Model) -> Option<Embedding> {
        let mut sentences: Vec<_> =
            clipped(&self.description).unicode_sentences().take(MAX_SENTENCES).collect();
        sentences.truncate(if sentences.len() > 1 { MAX_SENTENCES } else { 0 });
        let mut texts = vec![self.summary(), self.heading()];
        texts.extend(sentences.iter().map(|sentence| format!("{}: {sentence}", self.heading())));
        let embeddings = model.embed(&texts.iter().map(String::as_str).collect::<Vec<_>>())?;
        let [summary, heading, sentences @ ..] = &embeddings[..] else { return None };
        let by_sentence = Embedding::mean(sentences).unwrap_or_else(|| summary.clone());
        Some(
            summary
                .clone()
                .leaning_toward(heading, NAME_WEIGHT)
                .leaning_toward(&by_sentence, SENTENCES_WEIGHT),
        )
    }

    fn heading(&self) -> String {
        spaced(&[self.server, &self.tags, self.name].map(clipped).join(" "))
    }

    fn fields(&self) -> [&str; 6] {
        [self.name, &self.tags, self.server, &self.description, self.purpose, &self.parameters]
            .map(clipped)
    }
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_FIELD_BYTES)]
}

/// Which entries have each word, and how prominently.
pub struct Index {
    postings: HashMap<String, Vec<(usize, f32)>>,
    count: usize,
}

impl Index {
    /// Indexes `entries`, which a search then names by their places.
    pub fn new(entries: &[Entry<'_>]) -> Self {
        let (mut stems, mut terms) =
            (HashMap::<&str, Option<usize>>::new(), HashMap::<String, usize>::new());
        let mut term_of = |word| {
            *stems.entry(word).or_insert_with(|| {
                let (word, next) = (folded(word).collect::<String>(), terms.len());
                (!is_function_word(&word))
                    .then(|| *terms.entry(stem(&word).into_owned()).or_insert(next))
            })
        };
        let mut terms_in = |field| {
            let mut found = Vec::new();
            for_each_word(field, |word| found.extend(term_of(word)));
            found
        };
        let fields: Vec<_> =
            entries.iter().map(|entry| entry.fields().map(&mut terms_in)).collect();

        let mean_length = |field: usize| {
            fields.iter().map(|all| all[field].len()).sum::<usize>() as f32 / fields.len() as f32
        };
        let mean_lengths: [f32; 6] = std::array::from_fn(mean_length);
        let mut postings = vec![Vec::<(usize, f32)>::new(); terms.len()];
        for (entry, fields) in fields.iter().enumerate() {
            for ((found, weight), mean_length) in fields.iter().zip(FIELD_WEIGHTS).zip(mean_lengths)
            {
                let weight = weight * per_length(found.len() as f32, mean_length);
                for &term in found {
                    match postings[term].last_mut() {
                        Some((last, frequency)) if *last == entry => *frequency += weight,
                        _ => postings[term].push((entry, weight)),
                    }
                }
            }
        }
        let postings =
            terms.into_iter().map(|(stem, term)| (stem, std::mem::take(&mut postings[term])));
        Self { postings: postings.collect(), count: entries.len() }
    }

    /// Returns the entries that are `eligible` and share a word with `query`, best first, each with
    /// its strength from zero to one. That is low for all if even the best meets little of the query.
    pub fn search(
        &self,
        engine: Engine,
        query: &str,
        eligible: impl Fn(usize) -> bool,
    ) -> Vec<(usize, f32)> {
        let mut scores = vec![0.0; self.count];
        let stems: BTreeSet<_> =
            query_words(query).iter().map(|word| stem(word).into_owned()).collect();
        // What isn't eligible must not even weigh on the order.
        let (mut perfect, count) = (0.0, (0..self.count).filter(|&entry| eligible(entry)).count());
        for posting in
            stems.iter().map(|stem| self.postings.get(stem).map_or(&[][..], Vec::as_slice))
        {
            let rarity =
                rarity(posting.iter().filter(|(entry, _)| eligible(*entry)).count(), count);
            perfect += engine.weigh(1000.0, rarity);
            posting
                .iter()
                .for_each(|&(entry, frequency)| scores[entry] += engine.weigh(frequency, rarity));
        }
        let mut hits: Vec<_> = scores
            .into_iter()
            .enumerate()
            .filter(|&(entry, score)| score > 0.0 && eligible(entry))
            .collect();
        best_first(&mut hits);
        let best = hits.first().map_or(1.0, |&(_, score)| score);
        hits.into_iter().map(|(entry, score)| (entry, score / (best * perfect).sqrt())).collect()
    }

    /// Returns the best of the `eligible` entries by keywords and by meaning, or nothing if the
    /// model is failing. `vectors` has each entry's embedding.
    pub fn search_by_meaning(
        &self,
        query: &str,
        model: &dyn Model,
        vectors: &[Arc<Embedding>],
        eligible: impl Fn(usize) -> bool,
    ) -> Option<Vec<(usize, f32)>> {
        let [plain, described]: [Embedding; 2] = model
            .embed(&[clipped(query), &format!("{AS_DESCRIPTION}{}", clipped(query))])?
            .try_into()
            .ok()?;
        let meaning = plain.leaning_toward(&described, AS_DESCRIPTION_WEIGHT);
        let mut scores: Vec<_> = vectors.iter().map(|entry| meaning.cosine(entry)).collect();
        let unread = if model.is_multilingual() { 0.0 } else { foreign_share(query) };
        for (entry, share) in self.search(Engine::Bm25, query, &eligible) {
            *scores.get_mut(entry)? += (KEYWORD_WEIGHT + 2.0 * unread) * share;
        }
        let mut hits: Vec<_> =
            scores.into_iter().enumerate().filter(|&(entry, _)| eligible(entry)).collect();
        let weights = meaning.rarities_among(hits.iter().map(|&(entry, _)| &*vectors[entry]));
        best_first(&mut hits);
        hits.truncate(MAX_HITS_BY_MEANING);

        let short_list = SHORT_LIST.min(hits.len());
        for (entry, score) in &mut hits[..short_list] {
            *score +=
                WORD_BY_WORD_WEIGHT * meaning.met_by(&vectors[*entry], |piece| weights[piece]);
        }
        best_first(&mut hits[..short_list]);
        Some(hits)
    }
}

/// Ties keep their order.
fn best_first(hits: &mut [(usize, f32)]) {
    hits.sort_by(|(_, a), (_, b)| b.total_cmp(a));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index() -> Index {
        let entry = |name, description: &str| Entry {
            name,
            description: description.into(),
            ..Entry::default()
        };
        Index::new(&[
            entry("search", "Finds issues, and tells how to create one in a tracker of issues"),
            entry("createIssue", "Opens a ticket"),
            entry("weather", "查询城市天气预报"),
            Entry { tags: "billing".into(), ..entry("list", "") },
        ])
    }

    #[test]
    fn every_engine_reads_identifiers_stems_chinese_and_tags() {
        for engine in [Engine::Tags, Engine::TfIdf, Engine::Bm25] {
            let best = |query| index().search(engine, query, |_| true).first().map(|hit| hit.0);
            assert_eq!(
                ["creating issues", "北京的天气", "billing", "the"].map(best),
                [Some(1), Some(2), Some(3), None]
            );
        }
    }

    #[test]
    fn what_isnt_eligible_has_no_effect() {
        let entries =
            ["alpha", "beta", "alpha", "alpha"].map(|name| Entry { name, ..Entry::default() });
        let search = |count| {
            Index::new(&entries[..count]).search(Engine::Bm25, "alpha beta", |entry| entry < 2)
        };
        assert_eq!(search(4), search(2));
    }

    #[test]
    fn function_words_are_sorted_for_lookup() {
        assert!(crate::rank::FUNCTION_WORDS.is_sorted());
    }
}
