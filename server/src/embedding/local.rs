//! A BERT-style sentence model, run in this process.

use std::collections::HashSet;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rten::{ModelOptions, RunOptions, ThreadPool};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use scp_filter::rank::{Embedding, FUNCTION_WORDS, Model, Piece};
use tokenizers::{EncodeOptions, Override, Tokenizer};
use xxhash_rust::xxh3::xxh3_128;

use super::words::WordTable;

/// Where the weights may be in a model's folder, the smallest first.
const WEIGHTS: [&str; 4] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];

/// As long as the texts that such models are trained on.
const MAX_PIECES: usize = 128;

thread_local! {
    /// The matrices are too small to gain from a second thread, and in a shared pool a search would
    /// wait behind a result.
    static THREAD: Arc<ThreadPool> = Arc::new(ThreadPool::with_num_threads(1));
}

/// How many pieces of the vocabulary go through the network at once.
const PIECES_PER_RUN: usize = 128;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct Local {
    /// Differs when the weights do.
    pub identity: String,
    network: rten::Model,
    tokenizer: Tokenizer,
    /// The pieces that open and close a text.
    frame: [u32; 2],
    /// Function words and punctuation.
    untelling: HashSet<u32>,
    words: OnceLock<WordTable>,
}

impl Local {
    pub fn load(folder: &Path) -> Result<Self, String> {
        Self::read(folder)
            .map_err(|error| format!("can't load the model in {}: {error}", folder.display()))
    }

    fn read(folder: &Path) -> Fallible<Self> {
        let path = WEIGHTS.iter().map(|name| folder.join(name)).find(|path| path.is_file());
        let weights = std::fs::read(path.ok_or("it has no model.onnx or model_quantized.onnx")?)?;
        let tokenizer = tokenizers::from_file(folder.join("tokenizer.json"))?;
        let [first, .., last] = pieces(&tokenizer, "", true)?[..] else {
            return Err("its tokenizer frames no text".into());
        };
        let punctuation: String = ('!'..='~').filter(char::is_ascii_punctuation).collect();
        let untelling = pieces(&tokenizer, &(FUNCTION_WORDS.join(" ") + " " + &punctuation), true)?;
        let model = Self {
            identity: format!("{:032x}", xxh3_128(&weights)),
            network: ModelOptions::with_all_ops().prepack_weights(true).load(weights)?,
            tokenizer,

            frame: [first, last],
            untelling: untelling.into_iter().collect(),
            words: OnceLock::new(),
        };
        model.embed_one("ready")?;
        Ok(model)
    }

    /// One text a run: the quantized network scales by its whole input, so in a batch each vector
    /// would depend on the others.
    fn embed_one(&self, text: &str) -> Fallible<Embedding> {
        let mut ids =
            pieces(&self.tokenizer, &text[..text.floor_char_boundary(16 * MAX_PIECES)], false)?;
        ids.truncate(MAX_PIECES - 2);
        let ids = [&self.frame[..1], &ids, &self.frame[1..]].concat();
        let states = self.run(&ids, 1)?;
        let states = states.chunks(states.len().div_ceil(ids.len()).max(1));
        let sum = states
            .clone()
            .map(<[f32]>::to_vec)
            .reduce(|sum, state| sum.iter().zip(state).map(|(a, b)| a + b).collect());
        let telling = ids.iter().zip(states).filter(|(id, _)| !self.untelling.contains(id));
        Ok(Embedding::new(
            sum.unwrap_or_default(),
            telling.map(|(id, state)| Piece::new(*id, state)).collect(),
        ))
    }

    /// Gives each piece of the vocabulary the vector that it has as a text by itself. That takes some
    /// seconds, so the table is kept in `folder`.
    pub fn learn_words(&self, folder: Option<&Path>, is_stopped: impl Fn() -> bool) -> Option<()> {
        let (count, width) =
            (self.tokenizer.get_vocab_size(true), self.run(&self.frame, 1).ok()?.len() / 2);
        let path = folder.map(|folder| folder.join(format!("words-{}", self.identity)));
        let table =
            path.as_ref().and_then(|path| WordTable::load(path, count, width)).or_else(|| {
                tracing::info!("working out the model's word vectors, once");
                let (ids, mut vectors): (Vec<_>, _) =
                    ((0..).take(count).collect(), Vec::with_capacity(count * width));
                for batch in ids.chunks(PIECES_PER_RUN) {
                    let texts: Vec<_> =
                        batch.iter().flat_map(|&id| [self.frame[0], id, self.frame[1]]).collect();
                    let states = (!is_stopped()).then(|| self.run(&texts, batch.len()).ok())??;
                    for text in states.chunks(3 * width) {
                        vectors.extend(
                            (0..width).map(|axis| text[axis..].iter().step_by(width).sum::<f32>()),
                        );
                    }
                }
                let table = WordTable::new(vectors, width);
                path.inspect(|path| table.save(path));
                Some(table)
            })?;
        self.words.set(table).ok()
    }

    /// Returns each piece's vector, one after the other, for some texts of one length.
    fn run(&self, ids: &[u32], texts: usize) -> Fallible<Vec<f32>> {
        let shape = [texts, ids.len() / texts];
        let inputs = [
            (
                "input_ids",
                NdTensor::from_data(
                    shape,
                    ids.iter().map(|id| id.cast_signed()).collect::<Vec<_>>(),
                ),
            ),
            ("attention_mask", NdTensor::full(shape, 1)),
            ("token_type_ids", NdTensor::zeros(shape)),
        ];
        let inputs = inputs
            .into_iter()
            .filter_map(|(name, input)| Some((self.network.find_node(name)?, input.into())));
        let output = *self.network.output_ids().first().ok_or("it has no output")?;
        let options = RunOptions::default().with_thread_pool(Some(THREAD.with(Arc::clone)));
        let [states] = self.network.run_n(inputs.collect(), [output], Some(options))?;
        Ok(NdTensor::<f32, 3>::try_from(states)?.to_vec())
    }
}

impl Model for Local {
    fn embed(&self, texts: &[&str]) -> Option<Vec<Embedding>> {
        texts.iter().map(|text| self.embed_one(text).ok()).collect()
    }

    fn word_vector(&self, word: &str) -> Option<Vec<f32>> {
        self.words.get()?.vector_of(&pieces(&self.tokenizer, word, false).ok()?)
    }

    fn is_multilingual(&self) -> bool {
        false
    }
}

fn pieces(tokenizer: &Tokenizer, text: &str, is_framed: bool) -> Fallible<Vec<u32>> {
    let (mut tokens, mut options) = (Vec::new(), EncodeOptions::default());
    (options.add_special_tokens, options.padding, options.truncation) =
        (is_framed, Override::Off, Override::Off);
    tokenizer.encode_into(text, &options, &mut tokens)?;
    Ok(tokens.into_iter().map(u32::from).collect())
}
