//! Finds lines, and within long ones, sentences.

use crate::pipeline::Span;

/// A sentence that doesn't end within twice this is cut after a word.
const CLAUSE_BYTES: usize = 200;

/// Returns each line with its end, which is any of `\n`, `\r\n` and `\r`, and where it starts.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let bytes = text.as_bytes();
    let is_end =
        |&at: &usize| bytes[at] == b'\n' || !matches!(bytes.get(at + 1), Some(b'\n' | b'\r'));
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes)
        .filter(is_end)
        .map(|at| at + 1)
        .chain([text.len()]);
    let lines =
        ends.scan(0, |start, end| Some((*start, &text[std::mem::replace(start, end)..end])));
    lines.filter(|(_, line)| !line.is_empty())
}

/// Returns a line without a byte order mark, the number that `cat -n` gave it, and its end.
pub fn content(line: &str) -> &str {
    let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    let numbered = line.trim_start_matches(' ');
    let rest = numbered.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_number = ["\t", "→", " | "].iter().find_map(|separator| rest.strip_prefix(separator));
    after_number.filter(|_| rest.len() < numbered.len()).unwrap_or(line)
}

/// Returns where the sentences after the first begin, each of them at least `least` bytes on.
pub fn sentence_starts(text: &str, span: Span, least: usize) -> impl Iterator<Item = usize> {
    let next = move |&start: &usize| {
        let rest = text.get(text.ceil_char_boundary(start + least).min(span.end)..span.end)?;
        Some(span.end - rest.len() + sentence_length(rest)).filter(|&end| end < span.end)
    };
    std::iter::successors(Some(span.start), next).skip(1)
}

fn sentence_length(text: &str) -> usize {
    let window = &text[..text.floor_char_boundary(2 * CLAUSE_BYTES)];
    let mut previous = ' ';
    for (at, c) in window.char_indices() {
        let (end, rest) = (at + c.len_utf8(), &text[at + c.len_utf8()..]);
        let is_end = match c {
            '。' | '！' | '？' | '；' => true,
            ' ' | '\n' => {
                matches!(previous, '.' | '!' | '?' | '।' | '؟')
                    && !rest.starts_with(|c: char| c.is_lowercase())
            }
            // A line break, as written inside a JSON string.
            'n' => previous == '\\',
            _ => false,
        };
        if is_end && !rest.starts_with(['\r', '\n']) {
            return end;
        }
        previous = if matches!(c, '"' | '”' | ')' | '\r') { previous } else { c };
    }
    if window.len() == text.len() {
        return text.len();
    }
    let window = &window[..window.floor_char_boundary(CLAUSE_BYTES)];
    window.rfind(['\n', ' ', ',', '\t', '>']).map_or(window.len(), |at| at + 1)
}
