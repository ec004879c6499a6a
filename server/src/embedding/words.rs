//! A vector for each piece in a model's vocabulary, so that any word has one without a run.

use std::path::Path;

use super::write_atomically;

/// Words of more pieces are names and codes, whose pieces say little of them.
const MAX_PIECES: usize = 3;

pub struct WordTable {
    width: usize,
    /// Each row is scaled to fill a byte's range, since only its direction matters.
    rows: Vec<u8>,
}

impl WordTable {
    /// Takes the vectors of the pieces, one after the other.
    pub fn new(mut vectors: Vec<f32>, width: usize) -> Self {
        // What all words share would make every two look alike.
        let count = (vectors.len() / width) as f32;
        let mut mean = vec![0.0; width];
        vectors.chunks(width).for_each(|row| {
            mean.iter_mut().zip(row).for_each(|(sum, value)| *sum += value / count)
        });
        let mut rows = Vec::with_capacity(vectors.len());
        for row in vectors.chunks_mut(width) {
            row.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean);
            let largest =
                row.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
            rows.extend(
                row.iter().map(|value| ((127.0 * value / largest).round() as i8).cast_unsigned()),
            );
        }
        Self { width, rows }
    }

    pub fn load(path: &Path, pieces: usize, width: usize) -> Option<Self> {
        std::fs::read(path)
            .ok()
            .filter(|rows| rows.len() == pieces * width)
            .map(|rows| Self { width, rows })
    }

    pub fn save(&self, path: &Path) {
        if let Err(error) = write_atomically(path, &self.rows) {
            tracing::warn!(path = %path.display(), %error, "can't cache the model's word vectors");
        }
    }

    pub fn vector_of(&self, pieces: &[u32]) -> Option<Vec<f32>> {
        let mut sum = vec![0.0; self.width];
        for piece in Some(pieces).filter(|pieces| pieces.len() <= MAX_PIECES)? {
            let row = self.rows.chunks(self.width).nth(usize::try_from(*piece).ok()?)?;
            sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += f32::from(value.cast_signed()));
        }
        Some(scp_filter::rank::unit_length(sum))
    }
}
