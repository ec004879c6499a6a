//! A result's whole text, cut into chunks.

use super::Span;
use crate::layout::{self, Layout};
use crate::tokens;

/// How many samples are counted to estimate the rest. Prose has half the tokens a byte of a table.
const SAMPLES: usize = 4;
const SAMPLE_BYTES: usize = 256;

/// The original of a trimmed result.
#[derive(Debug)]
pub struct Document {
    text: String,
    line_count: usize,
    pub(super) measures: Measures,
}

/// What a document knows of its text, which can be worked out before it owns that.
#[derive(Debug)]
pub(super) struct Measures {
    /// Where each chunk starts. It ends where the next one does.
    starts: Vec<usize>,
    tokens_per_byte: f64,
}

impl Measures {
    pub fn of(text: &str, layout: &dyn Layout) -> Self {
        let later = (1..layout.unit_count()).map(|unit| layout.span(unit).start);
        let mut starts: Vec<_> =
            [0].into_iter().chain(later).filter(|&start| start < text.len()).collect();
        starts.dedup();
        let sample = |number| {
            let start = text.floor_char_boundary(text.len() * (2 * number + 1) / (2 * SAMPLES));
            &text[start..text.floor_char_boundary(start + SAMPLE_BYTES)]
        };
        let sample: String = (0..SAMPLES).map(sample).collect();
        let tokens = tokens::count_within(&sample, usize::MAX).unwrap_or_default();
        Self { starts, tokens_per_byte: tokens as f64 / sample.len().max(1) as f64 }
    }

    pub fn chunk_count(&self) -> usize {
        self.starts.len()
    }

    pub fn estimated_tokens(&self, bytes: usize) -> usize {
        (bytes as f64 * self.tokens_per_byte).ceil() as usize
    }
}

impl Document {
    /// Cuts `text` into chunks, as suits its kind.
    pub fn new(text: String) -> Self {
        let measures = Measures::of(&text, &*layout::read(&text));
        Self::measured(text, measures)
    }

    pub(super) fn measured(text: String, measures: Measures) -> Self {
        let line_count = memchr::memchr_iter(b'\n', text.as_bytes()).count()
            + usize::from(!text.ends_with('\n'));
        Self { text, line_count, measures }
    }

    /// Returns the whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the number of chunks.
    pub fn chunk_count(&self) -> usize {
        self.measures.chunk_count()
    }

    /// Returns about how many bytes of memory the document holds.
    pub fn weight(&self) -> usize {
        self.text.len() + size_of_val(&*self.measures.starts)
    }

    pub(crate) fn line_count(&self) -> usize {
        self.line_count
    }

    /// Estimates the tokens in this many of its bytes, from a sample.
    pub fn estimated_tokens(&self, bytes: usize) -> usize {
        self.measures.estimated_tokens(bytes)
    }

    /// Returns the bytes of a chunk. Past the last chunk, that is the empty end of the text.
    pub(crate) fn span(&self, index: usize) -> Span {
        let start = |index| self.measures.starts.get(index).copied().unwrap_or(self.text.len());
        start(index)..start(index.saturating_add(1))
    }

    pub(crate) fn chunk_at(&self, offset: usize) -> usize {
        self.measures.starts.partition_point(|&start| start <= offset).saturating_sub(1)
    }

    pub(crate) fn line_counter(&self) -> LineCounter<'_> {
        LineCounter::new(&self.text)
    }
}

/// Gives the line numbers of rising offsets, in one pass over the text.
pub(crate) struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    pub fn line_at(&mut self, offset: usize) -> usize {
        self.line += memchr::memchr_iter(b'\n', &self.text[self.offset..offset]).count();
        self.offset = offset;
        self.line
    }
}
