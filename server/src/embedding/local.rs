//! A BERT-style sentence model, run in this process.

use std::collections::HashSet;
use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use rten::{ModelOptions, RunOptions, ThreadPool};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use scp_filter::rank::{Embedding, FUNCTION_WORDS, Model, Piece};
use tokenizers::{EncodeOptions, Override, Tokenizer};
use xxhash_rust::xxh3::xxh3_128;

/// Where the weights may be in a model's folder, the smallest first.
const WEIGHTS: [&str; 4] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];

/// As long as the texts that such models are trained on.
const MAX_PIECES: usize = 128;

/// The matrices are too small to gain from more.
const MAX_THREADS: usize = 4;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct Local {
    /// Differs when the weights do.
    pub identity: String,
    network: rten::Model,
    tokenizer: Tokenizer,
    threads: Arc<ThreadPool>,
    /// The pieces that open and close a text.
    frame: [u32; 2],
    /// Function words and punctuation.
    untelling: HashSet<u32>,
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
        let threads = std::thread::available_parallelism()?.get().min(MAX_THREADS);
        let model = Self {
            identity: format!("{:032x}", xxh3_128(&weights)),
            network: ModelOptions::with_all_ops().prepack_weights(true).load(weights)?,
            tokenizer,
            threads: Arc::new(ThreadPool::with_num_threads(threads)),
            frame: [first, last],
            untelling: untelling.into_iter().collect(),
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
        let states = self.run(&ids)?;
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

    /// Returns each piece's vector, one after the other.
    fn run(&self, ids: &[u32]) -> Fallible<Vec<f32>> {
        let shape = [1, ids.len()];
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
        let options = RunOptions::default().with_thread_pool(Some(self.threads.clone()));
        let [states] = self.network.run_n(inputs.collect(), [output], Some(options))?;
        Ok(NdTensor::<f32, 3>::try_from(states)?.to_vec())
    }
}

impl Model for Local {
    fn embed(&self, texts: &[&str]) -> Option<Vec<Embedding>> {
        texts.iter().map(|text| self.embed_one(text).ok()).collect()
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
