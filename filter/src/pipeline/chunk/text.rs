//! Chunks by paragraph and line, and within long lines by sentence.

use super::{Chunker, MAX_BYTES, Span, TARGET_BYTES, diff};

impl<'a> Chunker<'a> {
    pub(super) fn lines<'p>(&mut self, span: Span, mut path: Option<&'p str>)
    where
        'a: 'p,
    {
        let (mut start, mut paragraph_end) = (span.start, span.start);
        let (mut after_blank, outer_path) = (true, path);
        for line in self.text[span.clone()].split_inclusive('\n') {
            let unit = start..start + line.len();
            let is_blank = line.trim().is_empty();
            if let Some(file) = diff::file_opened_by(line) {
                // Without its file's name, a hunk would seem to belong to the one shown before it.
                self.cut(start, None);
                path = Some(file);
            } else if path != outer_path && diff::opens_commit(line) {
                path = outer_path;
                self.cut(start, path);
            } else if after_blank && !is_blank {
                let length = short_paragraph_length(&self.text[start..span.end]);
                paragraph_end = start + length.unwrap_or(0);
                // A heading stays with what follows it.
                let is_heading = self.open_bytes(start) <= TARGET_BYTES / 8;
                if !is_heading
                    && length.is_none_or(|_| self.open_bytes(paragraph_end) > TARGET_BYTES)
                {
                    self.cut(start, path);
                }
            } else if start >= paragraph_end && self.is_full_before(&unit) {
                self.cut(start, path);
            }
            (start, after_blank) = (unit.end, is_blank);
            let is_long = line.len() > MAX_BYTES || (line.len() > TARGET_BYTES && is_prose(line));
            if is_long && unit.end > paragraph_end {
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

/// Returns the length of the first paragraph, if it is short enough to keep in one chunk.
fn short_paragraph_length(text: &str) -> Option<usize> {
    let window = &text[..text.floor_char_boundary(3 * TARGET_BYTES / 2)];
    let mut length = 0;
    window.split_inclusive('\n').find_map(|line| {
        length += line.len();
        (length == text.len() || (line.ends_with('\n') && line.trim().is_empty())).then_some(length)
    })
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
