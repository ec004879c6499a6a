//! Cuts text into chunks that make sense alone. Together they are the text, with nothing added.

mod diff;
mod json;
mod text;

use super::Span;

/// About 80 tokens: a few lines or sentences.
const TARGET_BYTES: usize = 320;

/// A line or record up to this size is kept whole.
const MAX_BYTES: usize = 1200;

/// A path is stored for each chunk and paid for in each marker.
const MAX_PATH_BYTES: usize = 120;

/// A chunk ends where the next one starts.
#[derive(Debug)]
pub struct Chunk {
    pub start: usize,
    /// In JSON, the path of the value that the chunk is or lies in. In a diff, its file.
    pub path: Option<Box<str>>,
}

pub fn split(text: &str) -> Vec<Chunk> {
    let mut chunker = Chunker { text, chunks: Vec::new() };
    if !text.is_empty() {
        chunker.chunks.push(Chunk { start: 0, path: None });
        match json::root(text) {
            Some(root) => chunker.json(root),
            None => chunker.lines(0..text.len(), None),
        }
    }
    chunker.chunks
}

struct Chunker<'a> {
    text: &'a str,
    chunks: Vec<Chunk>,
}

impl Chunker<'_> {
    /// Returns the size that the open chunk would have if it ended at `end`.
    fn open_bytes(&self, end: usize) -> usize {
        end.saturating_sub(self.chunks.last().map_or(0, |chunk| chunk.start))
    }

    /// Whether `unit` should start a chunk, since the open one would grow too large with it.
    fn is_full_before(&self, unit: &Span) -> bool {
        self.open_bytes(unit.end) > TARGET_BYTES && self.open_bytes(unit.start) > TARGET_BYTES / 4
    }

    fn cut(&mut self, start: usize, path: Option<&str>) {
        if self.open_bytes(start) > 0 && start < self.text.len() {
            self.chunks.push(Chunk { start, path: path.map(Box::from) });
        }
    }
}
