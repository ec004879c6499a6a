use crate::Strategy;
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::{any_budget, any_text, request, seeded, view_of};
use crate::tokens::reference;

fn with_structured<'a>(texts: &[&'a str], structured: &'a str) -> Content<'a> {
    let parts = texts.iter().map(|&text| Part::Text { text: text.into(), uri: None });
    Content::new(parts.collect(), Some(structured))
}

fn log(lines: usize) -> String {
    (1..=lines).map(|line| format!("worker {line} finished its job normally\n")).collect()
}

/// Checks that each excerpt is source text that ends just where the next marker's gap starts.
fn assert_excerpts_are_verbatim(view: &str, source: &str) {
    let plain = |text: &str| layout::without_colours(text).replace(['\r', '\n'], "");
    let body = view.split_once('\n').unwrap().1.split("[scp: left out,").next().unwrap();
    let mut pieces = body.split("[scp: gap, offset=");
    let mut excerpt = pieces.next().unwrap();
    for piece in pieces {
        let (marker, next) = piece.split_once("]\n").unwrap();
        let offset: usize = marker.split(';').next().unwrap().parse().unwrap();
        assert!(plain(&source[..offset]).ends_with(&plain(excerpt)), "{view}");
        excerpt = next;
    }
    assert!(plain(source).ends_with(&plain(excerpt)));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn views_are_bounded_and_verbatim(text in any_text(), budget in any_budget(), intent in "[a-z 語]{0,12}") {
        match fit(&Content::text(&text), &Request { budget, ..request(0, &intent) }) {
            Fitted::Trimmed { view, document } => {
                prop_assert!(reference(&text) > budget.tokens());
                prop_assert_eq!(view.tokens, reference(&view.text));
                prop_assert!(view.tokens <= budget.tokens());
                prop_assert_eq!(document.text(), text.as_str());
                if view.kind != Some(crate::Kind::Json) {
                    assert_excerpts_are_verbatim(&view.text, &text);
                }
            }
            whole => prop_assert!(whole.tokens() == reference(&text) && whole.tokens() <= budget.tokens()),
        }
    }
}

#[test]
fn with_no_intent_the_start_the_end_and_the_context_are_kept() {
    let text = log(2000).replace("worker 1200 ", "worker zebra ");
    let query = Query { intent: "", context: "zebra" };
    let view = view_of(&text, &Request { query, ..request(1500, "") });
    assert!(["worker 1 ", "worker zebra ", "worker 2000 "].iter().all(|part| view.contains(part)));
}

#[test]
fn an_intent_that_matches_nothing_is_reported() {
    assert!(view_of(&log(2000), &request(500, "giraffe")).contains("No word of the query occurs."));
}

#[test]
fn sentences_are_found_in_one_long_line() {
    let japanese =
        format!("{0}会議は金曜日に京都で開かれます。{0}", "今日は良い天気です。".repeat(2000));
    assert!(
        view_of(&japanese, &request(300, "京都の会議"))
            .contains("会議は金曜日に京都で開かれます。")
    );
    let english = format!("{0}The vault code is 4471. {0}", "Nothing happens here. ".repeat(2000));
    assert!(view_of(&english, &request(120, "vault code")).contains("The vault code is 4471."));
}

#[test]
fn no_text_escapes_the_budget() {
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    let long_key = json!({ "k".repeat(300_000): [1], "b": 2 }).to_string();
    let spaced = format!("[1,{}2]", " ".repeat(600_000));
    let runs = ["a", " ", "\n", "0", "😀", "<|endoftext|>"]
        .map(|unit| unit.repeat((1 << 20) / unit.len()));
    for text in runs.iter().chain([&deep, &long_key, &spaced]) {
        let view = view_of(text, &request(1000, "a"));
        assert!(reference(&view) <= 1000);
        assert!(view.lines().count() > 1, "no text is shown of {:?}", &text[..8]);
    }
}

#[test]
fn a_structured_form_that_repeats_the_text_goes_first() {
    let text = log(20);
    let value = json!({ "log": text, "n": 1 });
    let cases = [
        (vec![text.clone()], json!({ "content": text })),
        (vec![text.clone()], json!({ "content": [{ "type": "text", "text": text }] })),
        (vec![format!("{value:#}")], value.clone()),
        (vec![format!("{value:#}"), "2".into()], json!({ "result": [value, 2] })),
    ];
    for (texts, structured) in cases {
        let (texts, structured): (Vec<_>, _) =
            (texts.iter().map(String::as_str).collect(), structured.to_string());
        let fitted = fit(&with_structured(&texts, &structured), &request(250, ""));
        assert!(
            matches!(fitted, Fitted::TextOnly { addition: None, .. }),
            "{structured}: {fitted:?}"
        );
    }
}

#[test]
fn structured_data_that_the_text_lacks_is_kept() {
    let text = log(20);
    let structured = format!(r#"{{"stdout":{},"code":1.50}}"#, json!(text));
    let fitted = fit(&with_structured(&[&text], &structured), &request(250, ""));
    assert!(
        matches!(fitted, Fitted::TextOnly { addition: Some(json), .. } if json == r#"{"code":1.50}"#)
    );

    let Fitted::Trimmed { document, .. } =
        fit(&with_structured(&["done"], &structured), &request(100, ""))
    else {
        panic!("not trimmed");
    };
    assert_eq!(document.text(), format!("done\n{structured}"));
}

#[test]
fn dedup_withholds_only_what_was_sent() {
    let sent = DeliveryLog::new(100);
    let logged = |intent| Request { log: Some(&sent), ..request(1000, intent) };
    let (small, medium, large) = (log(2), log(50), log(2000));
    for text in [&small, &small, &medium] {
        assert!(matches!(fit(&Content::text(text), &logged("")), Fitted::Whole { .. }));
    }
    assert_eq!(view_of(&medium, &logged("")).lines().count(), 1);
    let tight = Request { budget: Budget::MIN, ..logged("") };
    assert!(reference(&view_of(&medium, &tight)) <= 100);

    assert!(view_of(&large, &logged("700")).contains("worker 700 "));
    let again = view_of(&large, &logged("700 1500"));
    assert!(
        again.contains("aren't repeated")
            && again.contains("worker 1500 ")
            && !again.contains("worker 700 ")
    );
}

#[test]
fn a_member_that_only_resembles_a_block_is_kept() {
    let text = log(20);
    let record = |id| format!(r#"{{"id":1234567890123456789012{id},"note":"{}"}}"#, "x".repeat(50));
    let structured = format!(r#"{{"failed":3,"log":{},"record":{}}}"#, json!(text), record(9));
    let first = record(1);
    let content = with_structured(&["3", &text, &first], &structured);
    assert_eq!(content.addition().unwrap(), format!(r#"{{"failed":3,"record":{}}}"#, record(9)));
}

#[test]
fn the_estimate_follows_the_kind_of_text() {
    let numbers: String = (0..9000).map(|row| format!("{row},1,0,{}\n", row % 7)).collect();
    for text in [log(3000), numbers] {
        let estimate = Document::new(text.clone()).estimated_tokens(text.len());
        assert!(estimate.abs_diff(reference(&text)) < estimate / 10);
    }
}

#[test]
fn every_budget_shows_some_text() {
    let text = json!(vec![json!({ "text": "some words ".repeat(75) }); 60]).to_string();
    for budget in 110..420 {
        assert!(view_of(&text, &request(budget, "zebra")).lines().count() > 1, "{budget}");
    }
}

#[test]
fn a_clause_is_never_shown_without_its_start() {
    let text = format!("{0}This does not grant permission to use the trademarks\n{0}", log(200));
    for budget in 100..140 {
        let view = view_of(&text, &request(budget, "trademarks"));
        assert!(view.contains("not grant") || !view.contains("permission"), "{view}");
    }
}

#[test]
fn each_strategy_makes_its_own_view() {
    let section = |n| {
        format!("## Topic{n}\n\n{}Its code is c{n}.\n\n", "Much is said about it here. ".repeat(30))
    };
    let text: String = (0..200).map(section).collect();
    let view = |strategy| {
        view_of(
            &text,
            &Request { method: Method { strategy, ..Method::default() }, ..request(1000, "c150") },
        )
    };
    let [head, top, summary, hybrid] =
        [Strategy::Truncate, Strategy::TopK, Strategy::Summarize, Strategy::Hybrid].map(view);
    assert!(
        head.matches("[scp: gap").count() == 1
            && text.starts_with(
                head.split("[scp: ").nth(1).unwrap().split_once('\n').unwrap().1.trim_end()
            )
    );
    assert!(top.contains("is c150") && !top.contains("[scp: left out,"));
    assert!(summary.matches("## ").count() > top.matches("## ").count());
    assert!(
        hybrid.contains("is c150")
            && hybrid.lines().last().unwrap().starts_with("[scp: left out, among more: Topic")
    );
}

#[test]
fn a_model_finds_a_synonym_with_a_bounded_amount_of_reading() {
    struct Thesaurus(std::sync::Mutex<usize>);
    impl Model for Thesaurus {
        fn embed(&self, texts: &[&str]) -> Option<Vec<crate::rank::Embedding>> {
            *self.0.lock().unwrap() += texts.concat().len();
            None
        }
        fn word_vector(&self, word: &str) -> Option<Vec<f32>> {
            ["stalled", "hang"].contains(&word).then(|| vec![1.0])
        }
        fn is_multilingual(&self) -> bool {
            false
        }
    }
    let words = |n: usize| {
        format!(
            "step {} is done\n",
            n.to_string().bytes().map(|digit| (digit + 49) as char).collect::<String>()
        )
    };
    let text = (0..9000)
        .map(|n| if n == 4000 { "it stalled\n".into() } else { words(n) })
        .collect::<String>();
    let model = Thesaurus(0.into());
    let method = Method { engine: Engine::Embedding, model: Some(&model), ..Method::default() };
    assert!(!view_of(&text, &request(200, "hang")).contains("stalled"));
    assert!(view_of(&text, &Request { method, ..request(200, "hang") }).contains("stalled"));
    assert!((1..10_000).contains(&*model.0.lock().unwrap()));
}
