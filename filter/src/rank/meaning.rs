//! What an embedding model makes of a text.

use serde::{Deserialize, Serialize};

/// Turns text into vectors. It is called from threads that may block.
pub trait Model: Send + Sync {
    /// Returns an embedding for each text, or nothing if the model is failing.
    fn embed(&self, texts: &[&str]) -> Option<Vec<Embedding>>;

    /// Returns the direction of a word in lower case, of length one, if that costs next to nothing.
    fn word_vector(&self, _word: &str) -> Option<Vec<f32>> {
        None
    }

    /// Whether it reads scripts other than Latin.
    fn is_multilingual(&self) -> bool;
}

/// The meaning of a text.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Embedding {
    /// Of length one.
    vector: Vec<f32>,
    /// The meanings of its telling words, if the model gives them.
    pieces: Vec<Piece>,
}

/// A word or part of one, in its context.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Piece {
    id: u32,
    /// The signs of its vector, which keep its direction well enough in a 32nd of the room.
    signs: [u64; 6],
}

impl Embedding {
    /// Returns an embedding in the direction of `vector`.
    pub fn new(vector: Vec<f32>, pieces: Vec<Piece>) -> Self {
        Self { vector: unit_length(vector), pieces }
    }

    /// Returns the direction that some embeddings share, if there are any.
    pub fn mean(all: &[Self]) -> Option<Self> {
        let sum = |axis| all.iter().filter_map(|one| one.vector.get(axis)).sum();
        Some(Self::new((0..all.first()?.vector.len()).map(sum).collect(), Vec::new()))
    }

    /// Returns it turned toward `other`, by that much.
    pub fn leaning_toward(self, other: &Self, weight: f32) -> Self {
        let sum = self.vector.iter().zip(&other.vector).map(|(own, other)| own + weight * other);
        Self::new(sum.collect(), self.pieces)
    }

    pub(crate) fn cosine(&self, other: &Self) -> f32 {
        dot(&self.vector, &other.vector)
    }

    /// Returns how rare each of its pieces is among some texts.
    pub(super) fn rarities_among<'a>(
        &self,
        texts: impl ExactSizeIterator<Item = &'a Self> + Clone,
    ) -> Vec<f32> {
        let holders = |own: &Piece| {
            texts.clone().filter(|text| text.pieces.iter().any(|piece| piece.id == own.id)).count()
        };
        self.pieces.iter().map(|own| super::rarity(holders(own), texts.len())).collect()
    }

    /// Returns how well each of this query's words is met by some word of `text`, on average.
    pub(crate) fn met_by(&self, text: &Self, weight_of: impl Fn(usize) -> f32) -> f32 {
        let (mut met, mut total) = (0.0, f32::MIN_POSITIVE);
        for (index, piece) in self.pieces.iter().enumerate() {
            let nearest = text.pieces.iter().map(|other| piece.differing_signs(other)).min();
            let angle = |differing| std::f32::consts::PI * differing as f32 / 384.0;
            met += weight_of(index) * nearest.map_or(0.0, |differing| angle(differing).cos());
            total += weight_of(index);
        }
        met / total
    }
}

impl Piece {
    /// Takes the piece's number in the model's vocabulary, and its vector.
    pub fn new(id: u32, vector: &[f32]) -> Self {
        let mut signs = [0; 6];
        for (word, values) in signs.iter_mut().zip(vector.chunks(64)) {
            *word = values.iter().fold(0, |word, value| word << 1 | u64::from(*value > 0.0));
        }
        Self { id, signs }
    }

    fn differing_signs(&self, other: &Self) -> u32 {
        self.signs.iter().zip(other.signs).map(|(own, other)| (own ^ other).count_ones()).sum()
    }
}

/// Scales a vector to a length of one.
pub fn unit_length(mut vector: Vec<f32>) -> Vec<f32> {
    let scale = 1.0 / dot(&vector, &vector).sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|value| *value *= scale);
    vector
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    // Separate sums, since the compiler may not reorder one to use vector instructions.
    let ((a_lanes, a_rest), (b_lanes, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        (0..16).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}
