//! Cuts text into the words that a search compares.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};

/// Bounds the work for each word of a passage.
const MAX_QUERY_WORDS: usize = 128;

/// Longer words are hashes or encoded data, which have no stem.
const MAX_STEMMED_BYTES: usize = 40;

/// Words that only hold a sentence together. They are rare in logs, code and tools' descriptions,
/// where they would pass for telling words.
pub const FUNCTION_WORDS: &[&str] = &[
    "a", "about", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be", "been",
    "being", "by", "can", "could", "d", "did", "do", "does", "for", "from", "has", "have", "how",
    "i", "if", "in", "into", "is", "it", "its", "just", "ll", "m", "me", "my", "of", "on", "or",
    "our", "please", "s", "should", "so", "some", "t", "than", "that", "the", "them", "then",
    "there", "these", "they", "this", "those", "to", "ve", "was", "we", "were", "what", "when",
    "where", "which", "who", "why", "will", "with", "would", "you", "your",
];

pub fn is_function_word(word: &str) -> bool {
    FUNCTION_WORDS.binary_search(&word).is_ok()
}

/// Returns a query's words in lower case, without function words unless it has no others.
pub fn query_words(query: &str) -> Vec<String> {
    let (mut all, mut words) = (Vec::<String>::new(), Vec::<String>::new());
    for_each_word(query, |word| {
        // A capital inside a sentence is a name: "grade A", "the IT team".
        let is_name =
            !all.is_empty() && word != "I" && word.bytes().all(|byte| byte.is_ascii_uppercase());
        all.push(folded(word).collect());
        words.extend(all.last().filter(|word| is_name || !is_function_word(word)).cloned());
    });
    if words.is_empty() {
        words = all;
    }
    words.truncate(MAX_QUERY_WORDS);
    words
}

pub fn folded(word: &str) -> impl Iterator<Item = char> {
    word.chars().flat_map(char::to_lowercase).map(|c| if c == 'ς' { 'σ' } else { c })
}

/// Takes a word in lower case.
pub fn stem(word: &str) -> Cow<'_, str> {
    let language = match word.chars().next() {
        _ if word.len() > MAX_STEMMED_BYTES => return word.into(),
        Some('\u{400}'..='\u{4ff}') => Algorithm::Russian,
        Some('\u{600}'..='\u{6ff}') => Algorithm::Arabic,
        _ if word.is_ascii() => Algorithm::English,
        _ => return word.into(),
    };
    Some(Stemmer::create(language).stem(word))
        .filter(|stem| !stem.is_empty())
        .unwrap_or(word.into())
}

/// Writes an identifier as words: `getUser_id` as `get User id`.
pub fn spaced(identifier: &str) -> String {
    let runs = identifier.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty());
    let mut words = Vec::new();
    for run in runs {
        let known = words.len();
        identifier_parts(run, &mut |word| words.push(word));
        if words.len() > known + 1 {
            words.pop();
        }
    }
    words.join(" ")
}

/// Returns the share of a text's letters that a model trained on English can't read.
pub fn foreign_share(text: &str) -> f32 {
    let letters = text.chars().filter(|c| c.is_alphabetic());
    let (foreign, all) =
        letters.fold((0, 0), |(foreign, all), c| (foreign + usize::from(c > '\u{24f}'), all + 1));
    foreign as f32 / all.max(1) as f32
}

/// Calls `visit` with each word of `text`, as written.
///
/// An identifier gives its parts and itself (`getUser`: `get`, `User`, `getUser`). Scripts that
/// don't space their words give each pair of neighbouring characters, and Han each character too.
pub fn for_each_word<'a>(text: &'a str, mut visit: impl FnMut(&'a str)) {
    let mut rest = text;
    // Most text is ASCII, in which words are found without decoding characters.
    while let Some(start) =
        rest.bytes().position(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
    {
        let length =
            rest.as_bytes()[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let is_plain = rest.as_bytes().get(start + length).is_none_or(u8::is_ascii)
            && !rest[..start].ends_with('\\');
        if is_plain {
            identifier_parts(&rest[start..start + length], &mut visit);
            rest = &rest[start + length..];
            continue;
        }
        let Some(start) = rest.find(|c: char| c.is_alphanumeric() || is_unspaced(c)) else {
            return;
        };
        let follows_backslash = rest[..start].ends_with('\\');
        rest = &rest[start..];
        let unspaced = rest.starts_with(is_unspaced);
        let end =
            rest.find(|c: char| is_unspaced(c) != unspaced || !(unspaced || c.is_alphanumeric()));
        let (run, after) = rest.split_at(end.unwrap_or(rest.len()));
        if unspaced {
            character_pairs(run, &mut visit);
        } else {
            identifier_parts(run, &mut visit);
        }
        // `\nword` may be a line break in a JSON string, or part of a Windows path.
        if follows_backslash
            && let Some(word) = run.strip_prefix(['n', 'r', 't']).filter(|word| !word.is_empty())
        {
            identifier_parts(word, &mut visit);
        }
        rest = after;
    }
}

/// Decodes JSON's `\u00fc` escapes, in which Python servers write all that isn't ASCII.
pub fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains("\\u") {
        return text.into();
    }
    let mut pieces = text.split("\\u");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece
            .split_at_checked(4)
            .and_then(|(hex, rest)| Some((u32::from_str_radix(hex, 16).ok()?, rest)))
        {
            Some((code, rest)) => {
                plain.push(char::from_u32(code).unwrap_or(' '));
                plain.push_str(rest);
            }
            None => plain.extend(["\\u", piece]),
        }
    }
    plain.into()
}

/// Thai, Lao, Myanmar, Khmer, kana, Han and Hangul (whose particles join their words).
fn is_unspaced(c: char) -> bool {
    !c.is_ascii()
        && matches!(c,
            '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

fn character_pairs<'a>(run: &'a str, visit: &mut impl FnMut(&'a str)) {
    let starts = run.char_indices().map(|(at, _)| at);
    let ends = starts.clone().skip(2).chain([run.len()]);
    starts.zip(ends).for_each(|(start, end)| visit(&run[start..end]));
    if run.chars().nth(1).is_some() {
        run.matches(|c| matches!(c, '\u{3400}'..='\u{9fff}')).for_each(visit);
    }
}

fn identifier_parts<'a>(word: &'a str, visit: &mut impl FnMut(&'a str)) {
    let bytes = word.as_bytes();
    let mut start = 0;
    for at in (1..bytes.len()).filter(|&at| bytes[at].is_ascii_uppercase()) {
        let ends_acronym = bytes[at - 1].is_ascii_uppercase()
            && bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
        if bytes[at - 1].is_ascii_lowercase() || ends_acronym {
            visit(&word[start..at]);
            start = at;
        }
    }
    if start > 0 {
        visit(&word[start..]);
    }
    visit(word);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_identifiers_and_unspaced_scripts() {
        let mut words = Vec::new();
        for_each_word("parseHTTPReply(max_age=v2) 東京都は、雨 café", |word| {
            words.push(word)
        });
        assert_eq!(
            words.join(" "),
            "parse HTTP Reply parseHTTPReply max age v2 東京 京都 都は 東 京 都 雨 café"
        );
    }
}
