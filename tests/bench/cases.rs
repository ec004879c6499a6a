//! What is measured, and what a right reply is.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    ModernPost,
    LegacyPost,
    WebSocket,
    Sse,
}

/// What a reply's text must be.
#[derive(Clone)]
pub enum Expected {
    /// The number of the call, which is sent in place of `NUMBER`.
    Number,
    Exactly(String),
    /// A notice, and text that holds this.
    Holding(&'static str),
}

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub front: Front,
    pub clients: usize,
    /// Whether the hub ranks with its model, as it does by default, or by keywords alone.
    pub has_model: bool,
    pub headers: &'static [(&'static str, &'static str)],
    pub tool: &'static str,
    pub arguments: Value,
    /// If set, the call above is made once, and these arguments of `scp_get_more` are measured.
    pub then_fetch: Option<Value>,
    pub expected: Expected,
}

const FILTERS: &[(&str, &str)] = &[
    ("x-scp-tool-visibility-allow", "fx__*, files__read"),
    ("x-scp-tool-visibility-deny", "*write*, *delete*"),
    ("x-scp-tool-callable-deny", r#"{"fx__*": {"text": ["forbidden"]}}"#),
];

pub fn all() -> Vec<Case> {
    let small = |name: &str, front, clients| Case {
        name: name.to_owned(),
        front,
        clients,
        has_model: true,
        headers: &[],
        tool: "fx__say",
        arguments: json!({ "text": "NUMBER" }),
        then_fetch: None,
        expected: Expected::Number,
    };
    let mut cases = vec![
        small("Small call, POST 2026-07-28", Front::ModernPost, 32),
        small("Small call, POST in a legacy session", Front::LegacyPost, 32),
        small("Small call, WebSocket", Front::WebSocket, 32),
        small("Small call, legacy SSE", Front::Sse, 32),
        Case {
            headers: FILTERS,
            ..small("Small call, POST with three filter headers", Front::ModernPost, 32)
        },
        small("Small call, POST alone", Front::ModernPost, 1),
    ];

    let block = log_block();
    let large = |name: String, bytes: usize| Case {
        arguments: json!({ "text": block, "times": bytes / block.len(), "_scp": { "intent": "expired certificate" } }),
        expected: Expected::Holding("certificate expired"),
        has_model: false,
        ..small(&name, Front::ModernPost, 1)
    };
    for (size, bytes) in [("100 KB", 100_000), ("1 MB", 1_000_000), ("10 MB", 10_000_000)] {
        cases.push(large(format!("{size} log, trimmed"), bytes));
    }
    cases.push(Case {
        has_model: true,
        ..large("1 MB log, trimmed with the model".into(), 1_000_000)
    });
    cases.push(Case {
        headers: &[("x-scp-max-tokens", "off")],
        expected: Expected::Exactly(block.repeat(1_000_000 / block.len())),
        ..large("1 MB log, relayed whole".into(), 1_000_000)
    });
    for (selector, arguments) in [
        ("a page", json!({ "offset": 500_000 })),
        ("lines", json!({ "lines": "9000-9200" })),
        ("grep", json!({ "grep": "certificate expired" })),
        ("query", json!({ "query": "expired certificate" })),
    ] {
        cases.push(Case {
            then_fetch: Some(arguments),
            ..large(format!("More of a 1 MB log, {selector}"), 1_000_000)
        });
    }
    cases
}

/// 5,000 bytes of log, with one failure.
fn log_block() -> String {
    let line = |number| {
        format!(
            "12:00:{number:02} INFO request {} served \"/items\" in {} ms\n",
            7919 * number,
            number % 13
        )
    };
    let mut block: String = (0..99).map(line).collect();
    block.truncate(4955);
    block + "\n12:01:39 ERROR upstream certificate expired\n"
}
