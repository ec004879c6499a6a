//! A result's whole text, cut into chunks.

use super::Span;
use super::chunk::{self, Chunk};
use crate::tokens;

/// How many chunks are counted to estimate the rest. Prose has half the tokens a byte of a table.
const SAMPLED_CHUNKS: usize = 4;

/// The original of a trimmed result.
#[derive(Debug)]
pub struct Document {
    text: String,
    chunks: Vec<Chunk>,
    line_count: usize,
    tokens_per_byte: f64,
}

impl Document {
    /// Cuts `text` into chunks, as suits its kind.
    pub fn new(text: String) -> Self {
        let mut chunks = chunk::split(&text);
        chunks.shrink_to_fit();
        let line_count = memchr::memchr_iter(b'\n', text.as_bytes()).count()
            + usize::from(!text.ends_with('\n'));
        let document = Self { text, chunks, line_count, tokens_per_byte: 0.0 };
        let step = document.chunk_count().div_ceil(SAMPLED_CHUNKS).max(1);
        let samples = document.passages().skip(step / 2).step_by(step);
        let sample: String =
            samples.map(|chunk| &chunk[..chunk.floor_char_boundary(512)]).collect();
        let tokens = tokens::count_within(&sample, usize::MAX).unwrap_or_default();
        Self { tokens_per_byte: tokens as f64 / sample.len().max(1) as f64, ..document }
    }

    /// Returns the whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the number of chunks.
    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// Returns about how many bytes of memory the document holds.
    pub fn weight(&self) -> usize {
        let paths = self.chunks.iter().filter_map(|chunk| chunk.path.as_deref()).map(str::len);
        self.text.len() + size_of_val(&*self.chunks) + paths.sum::<usize>()
    }

    pub(crate) fn line_count(&self) -> usize {
        self.line_count
    }

    /// Estimates the tokens in this many of its bytes, from a sample.
    pub fn estimated_tokens(&self, bytes: usize) -> usize {
        (bytes as f64 * self.tokens_per_byte).ceil() as usize
    }

    /// Returns the bytes of a chunk. Past the last chunk, that is the empty end of the text.
    pub(crate) fn span(&self, index: usize) -> Span {
        let start =
            |index| self.chunks.get(index).map_or(self.text.len(), |chunk: &Chunk| chunk.start);
        start(index)..start(index.saturating_add(1))
    }

    pub(crate) fn chunk_at(&self, offset: usize) -> usize {
        self.chunks.partition_point(|chunk| chunk.start <= offset).saturating_sub(1)
    }

    /// Returns the JSONPath of the value, or the file of the diff, that holds the chunk at
    /// `offset`.
    pub(crate) fn path_at(&self, offset: usize) -> Option<&str> {
        self.chunks.get(self.chunk_at(offset))?.path.as_deref()
    }

    pub(crate) fn passages(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.chunks.len()).map(|index| &self.text[self.span(index)])
    }

    pub(crate) fn line_counter(&self) -> LineCounter<'_> {
        LineCounter { text: self.text.as_bytes(), offset: 0, line: 1 }
    }
}

/// Gives the line numbers of rising offsets, in one pass over the text.
pub(crate) struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    pub fn line_at(&mut self, offset: usize) -> usize {
        self.line += memchr::memchr_iter(b'\n', &self.text[self.offset..offset]).count();
        self.offset = offset;
        self.line
    }

    /// Returns the first and last line that a span, which isn't empty, touches.
    pub fn lines_of(&mut self, span: &Span) -> std::ops::RangeInclusive<usize> {
        self.line_at(span.start)..=self.line_at(span.end - 1)
    }
}
