//! What the tests share.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Budget, Content, Fitted, Query, Request, fit};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(20_260_728),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Plain text in many scripts, with long runs, or JSON that holds it.
pub fn any_text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        4 => "[a-zA-Z]{1,12}[ .,!?']{1,2}",
        2 => "[ -~]{0,60}\r?\n",
        1 => "[ぁ-ん一-龥]{1,40}。?",
        1 => "[ก-๎]{1,40}",
        1 => "[😀-🙏\u{200d}]{1,10}",
        1 => "\\PC{1,20}",
        1 => "[\\x00-\\x1f \n]{1,8}",
        1 => ("[a 0=\n語]", 1..900usize).prop_map(|(unit, times)| unit.repeat(times)),
        1 => Just("<|endoftext|>".to_owned()),
    ];
    (prop::collection::vec(piece, 0..120), 0..4).prop_map(|(pieces, form)| {
        let records = pieces.chunks(3).map(|group| serde_json::json!({ &group[0]: group }));
        let json = serde_json::json!({ "items": records.collect::<Vec<_>>() });
        match form {
            0 => format!("{json}"),
            1 => format!("{json:#}\n"),
            _ => pieces.concat(),
        }
    })
}

/// An id as long as the hub's own.
pub const REQUEST_ID: &str = "req_r123456789012345678901234567890";

pub fn any_budget() -> impl Strategy<Value = Budget> {
    let tokens = prop_oneof![Just(100), 100..130usize, 100..1500usize];
    (tokens, 0..2usize).prop_map(|(tokens, shortfall)| {
        Budget::at_least(tokens + shortfall).rationed_to(Budget::at_least(tokens))
    })
}

pub fn request(budget: usize, intent: &str) -> Request<'_> {
    Request {
        query: Query { intent, context: "" },
        ..Request::new(REQUEST_ID, Budget::at_least(budget))
    }
}

pub fn view_of(text: &str, request: &Request<'_>) -> String {
    match fit(&Content::text(text), request) {
        Fitted::Trimmed { view, .. } => view.text,
        other => panic!("not trimmed: {other:?}"),
    }
}
