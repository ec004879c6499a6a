use proptest::prelude::*;

use super::*;
use crate::testing::{REQUEST_ID, any_budget, any_text, seeded};
use crate::tokens::reference;

fn selection(selector: Selector<'_>) -> Selection<'_> {
    Selection {
        request_id: REQUEST_ID,
        budget: Budget::at_least(300),
        selector,
        offset: 0,
        limit: None,
    }
}

/// Follows `next_offset` to the end, and returns the pages without their notices.
fn pages(text: &str, mut selection: Selection<'_>) -> Vec<String> {
    let document = Document::new(text.to_owned());
    let mut pages = Vec::new();
    loop {
        let page = retrieve(&document, &selection).unwrap();
        assert!(reference(&page.text) <= selection.budget.tokens(), "{}", page.text);
        assert!(page.chunks <= selection.most());
        pages.push(page.text.split_once('\n').unwrap().1.to_owned());
        match page.next_offset {
            Some(next) => {
                assert!(next > selection.offset, "the page doesn't advance");
                selection.offset = next;
            }
            None => return pages,
        }
    }
}

fn numbered(lines: usize) -> String {
    (1..=lines).map(|line| format!("row {line}\r\n")).collect()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn pages_join_to_the_original(text in any_text(), budget in any_budget(), limit in 0..4usize) {
        let selection = Selection { budget, limit: NonZeroUsize::new(limit), ..selection(Selector::All) };
        prop_assert_eq!(pages(&text, selection).concat(), text);
    }

    #[test]
    fn grep_finds_every_matching_line(text in any_text(), budget in any_budget(), pattern in prop::sample::select(vec!["e", "語", "^", "$", ".", "z*"])) {
        let found = pages(&text, Selection { budget, ..selection(Selector::Grep(pattern)) }).concat();
        let mut numbers: Vec<usize> = found.lines().map(|hit| hit.split([':', ' ']).next().unwrap().parse().unwrap()).collect();
        numbers.dedup();
        let regex = regex::Regex::new(pattern).unwrap();
        let expected = text.lines().zip(1..).filter(|(line, _)| regex.is_match(line.trim_end_matches('\r')));
        prop_assert_eq!(numbers, expected.map(|(_, number)| number).collect::<Vec<_>>());
    }

    #[test]
    fn any_offset_is_served_or_refused(text in any_text(), offset in 0..9000usize) {
        let served = retrieve(&Document::new(text.clone()), &Selection { offset, ..selection(Selector::All) });
        prop_assert_eq!(served.is_ok(), offset <= text.len());
    }
}

#[test]
fn lines_are_exact_across_pages() {
    let text = numbered(1000);
    let lines = |range| pages(&text, selection(Selector::Lines(range))).concat();
    assert_eq!(lines("2"), "row 2\r\n");
    assert_eq!(lines("999-"), "row 999\r\nrow 1000\r\n");
    assert_eq!(lines("1-500"), numbered(500));
    assert_eq!(lines("1000 - 5000"), "row 1000\r\n");
}

#[test]
fn bad_selectors_are_errors() {
    let document = Document::new(numbered(10));
    let error = |selector| retrieve(&document, &selection(selector)).unwrap_err().to_string();
    assert_eq!(error(Selector::Lines("11")), "the result has only 10 lines");
    assert!(
        ["0-3", "5-2", "a", "", "-4"]
            .iter()
            .all(|range| error(Selector::Lines(range)).contains("120-180"))
    );
    assert!(error(Selector::Grep("(")).contains("unclosed group"));
}

#[test]
fn grep_shows_whole_lines_or_the_text_around_a_match() {
    assert_eq!(
        pages(&numbered(100), selection(Selector::Grep("^row 7.?$")))[0].lines().nth(1),
        Some("70:row 70")
    );
    let one_line = format!("{0}needle{0}", "x".repeat(50_000));
    let found = pages(&one_line, selection(Selector::Grep("needle"))).concat();
    assert!(found.starts_with("1 (part, offset=49") && found.contains("xneedlex"), "{found}");
}

#[test]
fn grep_shows_a_match_that_a_window_cuts() {
    for spaces in 150..260 {
        let line = format!("KEY=first{}KEY=second{}", " ".repeat(spaces), " ".repeat(900));
        assert!(
            pages(&line, selection(Selector::Grep(r"KEY=\w+"))).concat().contains("KEY=second"),
            "{spaces}"
        );
    }
}

#[test]
fn a_page_says_where_it_lies_in_the_whole() {
    let page = retrieve(&Document::new(numbered(90)), &selection(Selector::Lines("4-7"))).unwrap();
    assert!(page.text.starts_with("[scp: page, lines 4-7 of 90, verbatim, "), "{}", page.text);
}

#[test]
fn a_query_returns_matches_before_the_opening() {
    let text = numbered(3000)
        .replace("row 900\r", "zebra quota limit\r")
        .replace("row 2000\r", "zebra quota\r");
    let selection = Selection {
        limit: NonZeroUsize::new(2),
        budget: Budget::at_least(900),
        ..selection(Selector::Query("zebra quota limit", Method::default()))
    };
    assert_eq!(pages(&text, selection).concat().matches("zebra").count(), 2);
}

#[test]
fn a_path_gives_values_in_the_sources_own_text_page_by_page() {
    let items: Vec<_> = (0..300)
        .map(|n| format!(r#"{{ "z": {n}, "id": 9223372036854775808{n}, "a b": 1.50 }}"#))
        .collect();
    let selection =
        |path| Selection { budget: Budget::at_least(200), ..selection(Selector::Path(path)) };
    let json = format!(r#"{{"items": [{}]}}"#, items.join(",\n"));
    assert_eq!(
        pages(&json, selection("$.items[?@.z == 7]")),
        [r#"$['items'][7]: {"z":7,"id":92233720368547758087,"a b":1.50}"#.to_owned() + "\n"]
    );
    let all: String = (0..300).map(|n| format!("$[{n}]['z']: {n}\n")).collect();
    assert_eq!(pages(&items.join("\n"), selection("[*].z")).concat(), all);
    for (text, path) in
        [(&*json, "$["), (&json, "$..*..*..*"), (&json, "$..[?$..z]"), ("plain text", "$")]
    {
        assert!(retrieve(&Document::new(text.into()), &selection(path)).is_err(), "{path}");
    }
}
