//! Counts o200k tokens, at a cost that follows the limit and not the text.

use std::collections::HashSet;

/// No o200k token is longer than this.
const LONGEST_TOKEN_BYTES: usize = 128;

/// How much text is counted between two looks at the limit.
const SEGMENT_BYTES: usize = 1024;

/// Returns the exact number of tokens in `text`, or `None` if there are more than `limit`.
///
/// Special tokens such as `<|endoftext|>` count as the plain text that they are. Text that the
/// tokenizer gives up on, such as a megabyte of spaces, is over any limit. The first call loads
/// the vocabulary, which blocks for a moment.
pub fn count_within(mut text: &str, limit: usize) -> Option<usize> {
    if text.len() > limit && surely_exceeds(text, limit) {
        return None;
    }
    let mut total = 0;
    while !text.is_empty() {
        if text.len() / LONGEST_TOKEN_BYTES > limit - total {
            return None;
        }
        let (segment, rest) = text.split_at(segment_end(text));
        total += tiktoken_rs::o200k_base_singleton().count(segment, &HashSet::new()).ok()?;
        if total > limit {
            return None;
        }
        text = rest;
    }
    Some(total)
}

/// Whether `text` is over `limit` by its spaces and line breaks alone, which is much quicker to tell.
fn surely_exceeds(text: &str, limit: usize) -> bool {
    let mut starts = text
        .as_bytes()
        .windows(2)
        .filter(|pair| pair.is_ascii() && no_token_spans(pair[0].into(), pair[1].into()));
    text.len() / LONGEST_TOKEN_BYTES > limit || starts.nth(limit).is_some()
}

/// Counts drafts of one view, which share most of their lines.
#[derive(Default)]
pub(crate) struct Counter(foldhash::HashMap<u128, usize>);

impl Counter {
    /// Text that the tokenizer gives up on is over any limit.
    pub fn count(&mut self, text: &str) -> usize {
        // No token goes on from a line break into a line with text, unless that starts with `/`.
        let is_cut = |&at: &usize| {
            !text[at..].starts_with('/')
                && text[at..]
                    .trim_start_matches([' ', '\t'])
                    .starts_with(|c: char| !c.is_whitespace())
        };
        let cuts = memchr::memchr_iter(b'\n', text.as_bytes())
            .map(|at| at + 1)
            .filter(is_cut)
            .chain([text.len()]);
        let lines = cuts.scan(0, |start, end| Some(&text[std::mem::replace(start, end)..end]));
        let count = |line: &str| {
            *self
                .0
                .entry(xxhash_rust::xxh3::xxh3_128(line.as_bytes()))
                .or_insert_with(|| count_within(line, usize::MAX).unwrap_or(usize::MAX))
        };
        lines.map(count).fold(0, usize::saturating_add)
    }
}

/// Estimates the tokens in `bytes` of text, at four bytes each, for figures that bound nothing.
pub const fn estimate(bytes: usize) -> usize {
    bytes.div_ceil(4)
}

/// Estimates the tokens in `text` on the high side, for text that is only to be kept short. It
/// needs no vocabulary.
pub fn rough_count(text: &str) -> usize {
    let mut letters = 0;
    let starts_token = |&c: &char| {
        letters =
            if c.is_ascii_lowercase() { letters + 1 } else { usize::from(c.is_ascii_uppercase()) };
        c != ' ' && (letters <= 1 || letters % 8 == 0)
    };
    text.chars().filter(starts_token).count()
}

fn segment_end(text: &str) -> usize {
    let start = text.floor_char_boundary(SEGMENT_BYTES);
    let tail = &text[start..];
    tail.chars()
        .zip(tail.char_indices().skip(1))
        .find(|&(before, (_, after))| no_token_spans(before, after))
        .map_or(text.len(), |(_, (at, _))| start + at)
}

/// Whether o200k's splitting pattern always cuts between two characters, so that the counts of
/// both sides add up exactly.
fn no_token_spans(before: char, after: char) -> bool {
    let ends_word = before.is_ascii_alphanumeric()
        || matches!(before, '\u{3041}'..='\u{3096}' | '\u{4e00}'..='\u{9fa5}');
    match after {
        ' ' => !before.is_whitespace(),
        '\'' => false,
        '。' | '、' | '，' | '\r' | '\n' => ends_word,
        _ if after.is_ascii_punctuation() => ends_word,
        _ if after.is_ascii_digit() => before.is_ascii_alphabetic(),
        _ => before == '\n' && !after.is_whitespace(),
    }
}

#[cfg(test)]
pub(crate) fn reference(text: &str) -> usize {
    tiktoken_rs::o200k_base_singleton().count_ordinary(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_text, seeded};

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn counts_equal_the_reference(text in any_text()) {
            let exact = reference(&text);
            prop_assert_eq!(count_within(&text, exact), Some(exact));
            let mut counter = Counter::default();
            prop_assert_eq!([counter.count(&text), counter.count(&text)], [exact; 2]);
            prop_assert!(exact == 0 || count_within(&text, exact - 1).is_none());
        }

        #[test]
        fn every_cut_is_a_token_boundary(text in "[aZs0-2 '/.,\r\n\té\u{301}。語の😀]{0,60}") {
            for (before, (at, after)) in text.chars().zip(text.char_indices().skip(1)) {
                if no_token_spans(before, after) {
                    let parts = reference(&text[..at]) + reference(&text[at..]);
                    prop_assert_eq!(parts, reference(&text), "cut at {}", at);
                }
            }
        }
    }

    #[test]
    fn a_megabyte_of_spaces_is_over_the_limit() {
        assert_eq!(count_within(&" ".repeat(1 << 20), 20_000), None);
    }
}
