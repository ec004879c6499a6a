//! Orders a text's units by how much the reader is likely to want them.

use foldhash::HashMap;

use super::{Method, Query, Strategy};
use crate::layout::{Kind, Layout, is_asked_about};
use crate::rank::{Engine, Model, foreign_share, scan};
use crate::tokens::rough_count;

/// Beside an intent's best match of one: what a unit is worth anyway, and if the intent is about a
/// failure.
const PRIOR_WEIGHT: f32 = 0.15;
const TROUBLE_WEIGHT: f32 = 0.7;

/// Beside the best prior of one, when there is no intent.
const CONTEXT_WEIGHT: f32 = 0.6;
const SUMMARY_INTENT_WEIGHT: f32 = 0.5;

/// The model reads this much of the best units, however long the text is. That keeps its work
/// short, and its result repeatable.
const MODEL_TOKENS: f32 = 2400.0;
const MODEL_WEIGHT: f32 = 0.8;
const WORD_BY_WORD_WEIGHT: f32 = 0.7;

/// A unit of this size is worth half of a very small one that scores the same.
const HALF_WORTH_BYTES: f32 = 1000.0;

/// Units that score below this are left out even if there is room.
const FLOOR: f32 = 0.004;

/// More than any budget can hold.
const MAX_RANKED: usize = 6000;

/// What led to a unit's place.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Reasons {
    /// How well it and what stands around it meet the query's words, from 0 to 1.
    pub words: f32,
    /// What the model added.
    pub meaning: f32,
    /// What it is worth whatever the query: as a failure, a heading or an opening, say.
    pub prior: f32,
}

pub struct Ranking {
    /// Best first.
    pub units: Vec<(usize, Reasons)>,
    pub missed_intent: bool,
    /// Each unit's, in source order.
    pub priors: Vec<f32>,
}

pub fn rank(
    layout: &dyn Layout,
    query: Query<'_>,
    method: &Method<'_>,
    only_matches: bool,
) -> Ranking {
    let count = layout.unit_count();
    if method.strategy == Strategy::Truncate {
        return Ranking {
            units: (0..count.min(MAX_RANKED)).map(|unit| (unit, Reasons::default())).collect(),
            missed_intent: false,
            priors: vec![0.0; count],
        };
    }
    let model = method.model.filter(|_| method.engine == Engine::Embedding);
    let relevance = |query: &str, model| {
        let matches = scan(method.engine, query, model, count, |unit| layout.text(unit));
        let scores =
            if query.trim().is_empty() { Vec::new() } else { layout.relevance(query, &matches) };
        relative(scores).map(|scores| (scores, matches))
    };
    let by_intent = relevance(query.intent, model);
    let asks_for_trouble =
        matches!(layout.kind(), Kind::Log | Kind::Json) && is_asked_about(query.intent);
    let missed_intent = by_intent.is_none() && !query.intent.is_empty() && !asks_for_trouble;
    let priors = if only_matches && by_intent.is_some() && !asks_for_trouble {
        vec![0.0; count]
    } else {
        layout.priors()
    };

    let (words, weights) = match by_intent {
        Some((words, _)) if method.strategy == Strategy::Summarize => {
            (words, (SUMMARY_INTENT_WEIGHT, 1.0))
        }
        Some((words, _)) => {
            (words, (1.0, if asks_for_trouble { TROUBLE_WEIGHT } else { PRIOR_WEIGHT }))
        }
        None => relevance(query.context, None).map_or(
            (vec![0.0; count], (0.0, 1.0)),
            |(words, matches)| {
                // A word that is everywhere tells nothing, however well it matches.
                let rarest = matches.terms.iter().map(Vec::len).min().unwrap_or(0);
                (words, (CONTEXT_WEIGHT / (1.0 + rarest as f32 / 10.0), 1.0))
            },
        ),
    };
    let combined = |own: &[f32]| -> Vec<_> {
        own.iter().zip(&priors).map(|(own, prior)| weights.0 * own + weights.1 * prior).collect()
    };
    let meanings = model.filter(|_| !query.intent.is_empty()).and_then(|model| {
        by_meaning(layout, query.intent, model, &best_first(layout, &combined(&words)))
    });
    let meanings = meanings.unwrap_or_default();
    let mut own = words.clone();
    meanings.iter().for_each(|(&unit, meaning)| own[unit] += meaning);
    let mut own = relative(own).unwrap_or_else(|| words.clone());
    layout.surround(&mut own);

    let reasons = |unit| Reasons {
        words: words[unit],
        meaning: meanings.get(&unit).copied().unwrap_or(0.0),
        prior: priors[unit],
    };
    let mut scores = combined(&own);
    if missed_intent {
        meanings.iter().for_each(|(&unit, meaning)| scores[unit] += meaning);
    }
    Ranking {
        units: best_first(layout, &scores).into_iter().map(|unit| (unit, reasons(unit))).collect(),
        missed_intent,
        priors,
    }
}

/// Scales scores so that the best is 1, unless nothing matched.
fn relative(mut scores: Vec<f32>) -> Option<Vec<f32>> {
    let best = scores.iter().copied().fold(0.0, f32::max);
    scores.iter_mut().for_each(|score| *score /= best);
    (best > 0.0).then_some(scores)
}

/// Of units that are alike, each further one counts less.
fn best_first(layout: &dyn Layout, scores: &[f32]) -> Vec<usize> {
    // The bits of a positive float sort as it does, and ties stay in source order.
    let key = |unit: usize, score: f32| {
        (score >= FLOOR).then(|| u64::from(!score.to_bits()) << 32 | unit as u64)
    };
    let unit_of = |key: u64| (key & 0xffff_ffff) as usize;
    let mut keys: Vec<_> =
        scores.iter().enumerate().filter_map(|(unit, &score)| key(unit, score)).collect();
    keys.sort_unstable();
    let mut shares = HashMap::<u64, f32>::default();
    let decayed = keys.into_iter().map(unit_of).filter_map(|unit| {
        let decay = |(kind, decay): (u64, f32)| {
            *shares
                .entry(kind)
                .and_modify(|share| *share = (*share * decay).max(1e-6))
                .or_insert(1.0)
        };
        let share: f32 = layout.likeness(unit).into_iter().flatten().map(decay).product();
        let share = share / (1.0 + layout.span(unit).len() as f32 / HALF_WORTH_BYTES);
        key(unit, share * scores[unit])
    });
    let mut keys: Vec<_> = decayed.take(MAX_RANKED).collect();
    keys.sort_unstable();
    keys.into_iter().map(unit_of).collect()
}

/// Returns what the model adds to the first of `ranked`, or nothing if it is failing.
fn by_meaning(
    layout: &dyn Layout,
    intent: &str,
    model: &dyn Model,
    ranked: &[usize],
) -> Option<HashMap<usize, f32>> {
    let weight =
        MODEL_WEIGHT * if model.is_multilingual() { 1.0 } else { 1.0 - foreign_share(intent) };
    let (mut units, mut texts, mut room) = (Vec::new(), vec![intent.to_owned()], MODEL_TOKENS);
    for (unit, gist) in
        ranked.iter().filter_map(|&unit| Some((unit, layout.gist(unit)?))).filter(|_| weight > 0.1)
    {
        // Each run of the model has a cost of its own.
        room -= 10.0 + rough_count(&gist).min(128) as f32;
        if room < 0.0 {
            break;
        }
        units.push(unit);
        texts.push(gist);
    }
    let embeddings = model.embed(&texts.iter().map(String::as_str).collect::<Vec<_>>())?;
    let (query, passages) = embeddings.split_first()?;
    let similarities: Vec<_> = passages
        .iter()
        .map(|passage| query.cosine(passage) + WORD_BY_WORD_WEIGHT * query.met_by(passage, |_| 1.0))
        .collect();
    let (least, most) = similarities
        .iter()
        .fold((f32::MAX, f32::MIN), |(least, most), &one| (least.min(one), most.max(one)));
    Some(
        units
            .into_iter()
            .zip(similarities)
            .map(|(unit, one)| (unit, weight * (one - least) / (most - least).max(0.1)))
            .collect(),
    )
}
