//! Chunks by line, and within long lines by sentence.

use super::{Chunker, MAX_BYTES, MAX_PATH_BYTES, Span, TARGET_BYTES};

impl<'a> Chunker<'a> {
    pub(super) fn lines<'p>(&mut self, span: Span, mut path: Option<&'p str>)
    where
        'a: 'p,
    {
        let mut start = span.start;
        let mut after_blank = false;
        for line in self.text[span].split_inclusive('\n') {
            let unit = start..start + line.len();
            let opens_paragraph = after_blank && self.open_bytes(start) > TARGET_BYTES / 2;
            if let Some(file) = file_of_diff(line) {
                // Without its file's name, a hunk would seem to belong to the one shown before it.
                self.cut(start, None);
                path = Some(file);
            } else if opens_paragraph || self.is_full_before(&unit) {
                self.cut(start, path);
            }
            start = unit.end;
            after_blank = line.trim().is_empty();
            if line.len() > MAX_BYTES || (line.len() > TARGET_BYTES && is_prose(line)) {
                self.sentences(unit, path);
            }
        }
    }

    fn sentences(&mut self, Span { mut start, end }: Span, path: Option<&str>) {
        while start < end {
            let unit = start..start + sentence_length(&self.text[start..end]);
            if self.is_full_before(&unit) {
                self.cut(start, path);
            }
            start = unit.end;
        }
    }
}

fn file_of_diff(line: &str) -> Option<&str> {
    let names = line.strip_prefix("diff --git ")?.trim_end();
    let name = names.rsplit_once(" b/").map_or(names, |(_, new)| new);
    Some(&name[name.ceil_char_boundary(name.len().saturating_sub(MAX_PATH_BYTES))..])
}

/// Whether a line is a paragraph, and not a log entry or a row that has to stay whole.
fn is_prose(line: &str) -> bool {
    let plain =
        line.bytes().filter(|byte| byte.is_ascii_alphabetic() || *byte == b' ' || !byte.is_ascii());
    plain.count() * 10 >= line.len() * 9
}

/// Returns the length of the first sentence. One that doesn't end in time is cut after a word.
fn sentence_length(text: &str) -> usize {
    let window = &text[..text.floor_char_boundary(2 * TARGET_BYTES)];
    let mut previous = ' ';
    for (at, c) in window.char_indices() {
        let is_end = match c {
            '。' | '！' | '？' => true,
            ' ' => matches!(previous, '.' | '!' | '?' | '।' | '؟'),
            // A line break, as written inside a JSON string.
            'n' => previous == '\\',
            _ => false,
        };
        if is_end && !text[at + c.len_utf8()..].starts_with(['\r', '\n']) {
            return at + c.len_utf8();
        }
        previous = c;
    }
    if window.len() == text.len() {
        return text.len();
    }
    let window = &window[..window.floor_char_boundary(TARGET_BYTES)];
    window.rfind([' ', ',', '\t']).map_or(window.len(), |at| at + 1)
}
