//! Ranks passages that are searched once or twice, by reading them instead of indexing them.

use std::borrow::Cow;

use aho_corasick::AhoCorasick;
use foldhash::{HashMap, HashSet};

use super::words::{folded, for_each_word, is_function_word, query_words, stem, unescaped};
use super::{Engine, Model, dot, per_length, rarity, spellings};

/// What a phrase, and two of the query's words in a row, add to their words.
const PHRASE_WEIGHT: f32 = 1.0;
const PAIR_WEIGHT: f32 = 0.4;

/// A word stands in for one of the query's from this similarity up, and at best for this share.
const LEAST_SIMILARITY: f32 = 0.3;
const SYNONYM_WEIGHT: f32 = 1.0;
const MAX_SYNONYMS: usize = 12;

/// These bound the work of looking for similar words.
const MAX_VOCABULARY: usize = 12_000;
const MAX_VOCABULARY_BYTES: usize = 2 << 20;
const MAX_EXPANDED_WORDS: usize = 24;

/// How much of the usual penalty a long passage gets. Passages are short and of like size, and the
/// very short ones say little.
const LENGTH_SHARE: f32 = 0.5;

/// For each term of a query, the passages that meet it, in order, and what that is worth.
pub struct Matches {
    pub terms: Vec<Vec<(usize, f32)>>,
    count: usize,
}

impl Matches {
    /// Sums the terms, each after `lend` has spread its worth from the passages that meet it.
    pub fn sum(&self, mut lend: impl FnMut(&mut [f32])) -> Vec<f32> {
        let (mut totals, mut worth) = (vec![0.0; self.count], vec![0.0; self.count]);
        for hits in &self.terms {
            worth.fill(0.0);
            hits.iter().for_each(|&(passage, value)| worth[passage] = value);
            lend(&mut worth);
            totals.iter_mut().zip(&worth).for_each(|(total, worth)| *total += worth);
        }
        totals
    }

    pub fn totals(&self) -> Vec<f32> {
        self.sum(|_| {})
    }
}

/// Searches `count` passages. With a model, similar words count too.
pub fn scan<'a>(
    engine: Engine,
    query: &str,
    model: Option<&dyn Model>,
    count: usize,
    passage: impl Fn(usize) -> Cow<'a, str>,
) -> Matches {
    let mut search = Search::of(query);
    if search.stems.is_empty() {
        return Matches { terms: Vec::new(), count };
    }
    if let Some(model) = model {
        search.add_synonyms(model, &vocabulary((0..count).map(&passage)));
    }
    let lengths: Vec<_> =
        (0..count).map(|index| search.read(index, &unescaped(&passage(index)))).collect();
    let mean_length = lengths.iter().sum::<f32>() / count as f32;
    let per_length = |passage: usize| {
        1.0 - LENGTH_SHARE + LENGTH_SHARE * per_length(lengths[passage], mean_length)
    };

    // A stand-in is only as rare as it and the better ones are together.
    search.forms.sort_by(|a, b| a.term.cmp(&b.term).then(b.weight.total_cmp(&a.weight)));
    let term = |forms: &[Form]| {
        let (mut holders, mut hits) = (0, Vec::new());
        for form in forms {
            holders += form.postings.len();
            let rarity = rarity(holders, count);
            hits.extend(form.postings.iter().map(|&(at, times)| {
                (at, form.weight * engine.weigh(times * per_length(at), rarity))
            }));
        }
        hits.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        hits.dedup_by_key(|(passage, _)| *passage);
        Some(hits).filter(|hits| !hits.is_empty())
    };
    Matches {
        terms: search.forms.chunk_by(|a, b| a.term == b.term).filter_map(term).collect(),
        count,
    }
}

/// Returns the distinct words that a model may know, in the order of their first use.
fn vocabulary<'a>(passages: impl Iterator<Item = Cow<'a, str>>) -> Vec<String> {
    let (mut known, mut words, mut bytes) = (HashSet::<String>::default(), Vec::new(), 0);
    let mut lowercase = String::new();
    for passage in passages {
        for_each_word(&passage, |word| {
            if (2..24).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphabetic())
            {
                word.clone_into(&mut lowercase);
                lowercase.make_ascii_lowercase();
                if !known.contains(&lowercase)
                    && known.insert(lowercase.clone())
                    && !is_function_word(&lowercase)
                {
                    words.push(lowercase.clone());
                }
            }
        });
        bytes += passage.len();
        if words.len() >= MAX_VOCABULARY || bytes > MAX_VOCABULARY_BYTES {
            break;
        }
    }
    words
}

/// One way of meeting a term.
struct Form {
    term: usize,
    weight: f32,
    postings: Vec<(usize, f32)>,
}

impl Form {
    fn count(&mut self, passage: usize) {
        match self.postings.last_mut() {
            Some((last, times)) if *last == passage => *times += 1.0,
            _ => self.postings.push((passage, 1.0)),
        }
    }
}

struct Search {
    /// The first forms are the query's own words, each with its stem.
    forms: Vec<Form>,
    stems: Vec<(String, String)>,
    /// The forms that a word in lower case is, as far as it has been seen.
    known: HashMap<String, Vec<usize>>,
    /// Which first two letters they have, to pass over most ASCII words at a glance.
    initials: Vec<bool>,
    pairs: HashMap<(usize, usize), usize>,
    /// With the form of each spelling.
    phrases: Option<(AhoCorasick, Vec<usize>)>,
    lowercase: String,
}

impl Search {
    fn of(query: &str) -> Self {
        let mut search = Self {
            forms: Vec::new(),
            stems: Vec::new(),
            known: HashMap::default(),
            initials: vec![false; 1 << 12],
            pairs: HashMap::default(),
            phrases: None,
            lowercase: String::new(),
        };
        let places: Vec<_> =
            query_words(query).into_iter().map(|word| search.add_word(word)).collect();
        for pair in places.windows(2).filter(|pair| pair[0] != pair[1]) {
            let form = search.add_term(PAIR_WEIGHT);
            search.pairs.insert((pair[0], pair[1]), form);
        }
        let (mut spellings, mut forms) = (Vec::new(), Vec::new());
        for phrase in spellings::phrases(query) {
            forms.resize(forms.len() + phrase.len(), search.add_term(PHRASE_WEIGHT));
            spellings.extend(phrase);
        }
        let finder = (!spellings.is_empty())
            .then(|| AhoCorasick::builder().ascii_case_insensitive(true).build(spellings).ok());
        Self { phrases: finder.flatten().map(|finder| (finder, forms)), ..search }
    }

    fn add_term(&mut self, weight: f32) -> usize {
        self.forms.push(Form { term: self.forms.len(), weight, postings: Vec::new() });
        self.forms.len() - 1
    }

    fn add_word(&mut self, word: String) -> usize {
        let stem = stem(&word).into_owned();
        self.initials[initial(&word)] = true;
        self.initials[initial(&stem)] = true;
        let place = self.stems.iter().position(|(_, known)| *known == stem).unwrap_or_else(|| {
            self.stems.push((word.clone(), stem));
            self.add_term(1.0)
        });
        self.known.insert(word, vec![place]);
        place
    }

    fn add_synonyms(&mut self, model: &dyn Model, vocabulary: &[String]) {
        let own = self.stems.iter().take(MAX_EXPANDED_WORDS).enumerate();
        let own: Vec<_> =
            own.filter_map(|(term, (word, _))| Some((term, model.word_vector(word)?))).collect();
        let mut similar = vec![Vec::new(); own.len()];
        for (word, vector) in vocabulary
            .iter()
            .filter(|_| !own.is_empty())
            .filter_map(|word| Some((word, model.word_vector(word)?)))
        {
            for ((_, own), similar) in own.iter().zip(&mut similar) {
                similar.extend(
                    Some((dot(own, &vector), word))
                        .filter(|(similarity, _)| *similarity > LEAST_SIMILARITY),
                );
            }
        }
        for ((term, _), mut similar) in own.into_iter().zip(similar) {
            similar.retain(|(_, word)| stem(word) != self.stems[term].1);
            similar.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (similarity, word) in similar.into_iter().take(MAX_SYNONYMS) {
                let weight = SYNONYM_WEIGHT
                    * ((similarity - LEAST_SIMILARITY) / (1.0 - LEAST_SIMILARITY)).sqrt();
                let exact = self.with_stem_of(word);
                self.known.entry(word.clone()).or_insert(exact).push(self.forms.len());
                self.initials[initial(word)] = true;
                self.forms.push(Form { term, weight, postings: Vec::new() });
            }
        }
    }

    fn with_stem_of(&self, word: &str) -> Vec<usize> {
        let stem = stem(word);
        self.stems.iter().position(|(_, known)| *known == stem).into_iter().collect()
    }

    /// Notes what a passage meets, and returns its length.
    fn read(&mut self, passage: usize, text: &str) -> f32 {
        let (mut length, mut previous) = (1, None);
        for_each_word(text, |word| {
            length += 1;
            let Some(own) = self.count(passage, word) else { return };
            // A function word or two may stand between.
            let pair = previous
                .replace((own, length))
                .filter(|(_, at)| length - at <= 3)
                .and_then(|(before, _)| self.pairs.get(&(before, own)));
            if let Some(&pair) = pair {
                self.forms[pair].count(passage);
            }
        });
        if let Some((finder, forms)) = &self.phrases {
            let is_digit = |at: Option<usize>| {
                at.and_then(|at| text.as_bytes().get(at)).is_some_and(u8::is_ascii_digit)
            };
            let whole = finder.find_overlapping_iter(text).filter(|found| {
                !is_digit(found.start().checked_sub(1)) && !is_digit(Some(found.end()))
            });
            whole.for_each(|found| self.forms[forms[found.pattern()]].count(passage));
        }
        length as f32
    }

    /// Counts a word for the forms that it is, and returns the term of the first.
    fn count(&mut self, passage: usize, word: &str) -> Option<usize> {
        if word.is_ascii() && !self.initials[initial(word)] {
            return None;
        }
        self.lowercase.clear();
        if word.is_ascii() {
            self.lowercase.push_str(word);
            self.lowercase.make_ascii_lowercase();
        } else {
            self.lowercase.extend(folded(word));
        }
        let word = &self.lowercase;
        // Stemming is the costly step, and nearly every word starts with all but the last of its
        // stem.
        let may_stem_to = |(_, stem): &(String, String)| match word.is_ascii() {
            true => word.as_bytes().starts_with(&stem.as_bytes()[..stem.len() - 1]),
            // Arabic words have prefixes too.
            false => word.contains(&stem[..stem.floor_char_boundary(stem.len().max(4) - 2)]),
        };
        if !self.known.contains_key(word)
            && self.known.len() < MAX_VOCABULARY
            && !word.contains(char::is_numeric)
            && self.stems.iter().any(may_stem_to)
        {
            self.known.insert(word.clone(), self.with_stem_of(word));
        }
        let forms = self.known.get(word)?;
        forms.iter().for_each(|&form| self.forms[form].count(passage));
        forms.first().map(|&form| self.forms[form].term)
    }
}

/// Ignores case, and needn't tell all words apart.
fn initial(word: &str) -> usize {
    word.bytes()
        .take(2)
        .fold(0, |bits, byte| bits << 6 | usize::from(byte.to_ascii_lowercase() & 63))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(query: &str, passages: &[&str]) -> usize {
        let scores =
            scan(Engine::Bm25, query, None, passages.len(), |index| passages[index].into())
                .totals();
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
