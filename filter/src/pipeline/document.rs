//! A result's whole text, cut into chunks.

use super::Span;
use super::chunk::{self, Chunk};

/// The original of a trimmed result.
#[derive(Debug)]
pub struct Document {
    text: String,
    chunks: Vec<Chunk>,
}

impl Document {
    /// Cuts `text` into chunks, as suits its kind.
    pub fn new(text: String) -> Self {
        let mut chunks = chunk::split(&text);
        chunks.shrink_to_fit();
        Self { text, chunks }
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

    /// Returns the bytes of a chunk. Past the last chunk, that is the empty end of the text.
    pub(crate) fn span(&self, index: usize) -> Span {
        let start =
            |index| self.chunks.get(index).map_or(self.text.len(), |chunk: &Chunk| chunk.start);
        start(index)..start(index.saturating_add(1))
    }

    pub(crate) fn chunk_at(&self, offset: usize) -> usize {
        self.chunks.partition_point(|chunk| chunk.start <= offset).saturating_sub(1)
    }

    /// Returns the JSONPath of the value that holds the chunk at `offset`.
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
