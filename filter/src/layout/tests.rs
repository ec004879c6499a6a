use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::{any_budget, request, seeded, view_of};
use crate::tokens::reference;
use crate::{Content, Method, Request, Strategy, fit};

/// A word that no other number gives, and that no pattern masks.
fn word(number: usize) -> String {
    format!(
        "w{}",
        number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>()
    )
}

fn each(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

fn users() -> serde_json::Value {
    let user = |id: usize| {
        json!({
            "id": id, "name": word(id), "plan": "free", "url": format!("https://example.com/{id}{{/page}}"),
            "seen": format!("2020-01-01T10:{:02}:00Z", if id == 77 { 59 } else { id % 50 }),
            "status": if id == 140 { "failed" } else { "ok" },
        })
    };
    json!({ "data": { "users": (0..300).map(user).collect::<Vec<_>>() } })
}

fn weather(separator: &str) -> String {
    let row = |n: usize| {
        let (date, rain) = (
            format!("{}-{:02}-{:02}", 2000 + n / 336, 1 + n / 28 % 12, 1 + n % 28),
            if n == 500 { 99 } else { n % 40 },
        );
        [date, rain.to_string(), if n == 900 { "\"hail,\nthen sun\"".into() } else { "dry".into() }]
            .join(separator)
            + "\n"
    };
    ["date", "rainfall", "note\n"].join(separator) + &each(2000, row)
}

fn build_log() -> String {
    let fetch = each(800, |n| format!("12:00:{:02} INFO fetched {n} of 800\n", n % 60));
    let failure = "\x1b[31mImportError: no module named yaml\x1b[0m\n  at loader.py:12\n";
    let redraws = each(99, |n| format!("progress {n}%\r"));
    format!(
        "{fetch}{failure}{redraws}\n{}3 passed, 1 failed\n{}",
        each(600, |n| format!("test {} ... ok\n", word(n))),
        each(30, |n| format!("cleanup {}\n", word(n)))
    )
}

fn source() -> String {
    let method = |class, n| {
        format!(
            "    def {}(self):\n{}        return {class}{n}\n\n",
            word(n),
            "        self.total = self.total + step(1)\n".repeat(14)
        )
    };
    each(8, |class| format!("class Part{class}:\n{}", each(8, |n| method(class, n))))
}

fn manual() -> String {
    "# Manual\n\nIt opens here.\n\n".to_owned()
        + &each(30, |n| {
            format!(
                "## Part {n}\n\n{}The code is {}. {0}\n\n```sh\n# no heading\n```\n\n",
                "Nothing else is said in this sentence. ".repeat(20),
                word(n)
            )
        })
}

fn commits() -> String {
    let file = |n: usize| {
        format!(
            "diff --git a/f{n} b/f{n}\n--- a/f{n}\n+++ b/f{n}\n@@ -1,9 +1,9 @@\n first\n{}+{}\n last {n}\n",
            " same line\n".repeat(20),
            word(n)
        )
    };
    each(40, |n| format!("commit {n}\n\n    Change it\n\n{}{}", file(2 * n), file(2 * n + 1)))
}

fn pods() -> String {
    "pods:\n".to_owned()
        + &each(200, |n| {
            format!("- name: pod{n}\n  spec:\n    image: {}\n    restart: always\n", word(n))
        })
}

fn samples() -> [(Kind, String); 10] {
    let page = format!(
        "<!DOCTYPE html><html>{}",
        each(200, |n| format!(
            "<h2>Part {n}</h2><p>The code of this part is {}, and no other.</p>",
            word(n)
        ))
    );
    [
        (Kind::Json, format!("{:#}", users())),
        (Kind::Table, weather(",")),
        (
            Kind::Table,
            format!("| a | b |\n|---|---|\n{}", each(900, |n| format!("| {n} | {} |\n", word(n)))),
        ),
        (Kind::Log, build_log()),
        (Kind::Code, source()),
        (Kind::Prose, manual()),
        (Kind::Prose, page),
        (Kind::Diff, commits()),
        (Kind::Grep, each(900, |n| format!("src/f{}.rs:{n}:    let {} = 1;\n", n / 9, word(n)))),
        (Kind::Yaml, pods()),
    ]
}

#[track_caller]
fn assert_shows(text: &str, budget: usize, intent: &str, parts: &[&str]) -> String {
    let view = view_of(text, &request(budget, intent));
    let mut rest = &*view;
    for part in parts {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place:\n{view}")).1;
    }
    view
}

#[test]
fn a_file_as_people_save_it_gives_the_same_answer() {
    for (kind, text) in samples() {
        let (intent, answer) = if kind == Kind::Table && text.starts_with("date") {
            ("hail".into(), "then sun".into())
        } else {
            (word(7), word(7))
        };
        for text in [
            text.clone(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            format!("Export of Monday\n\n{text}"),
        ] {
            assert_eq!(read(&text).kind(), kind, "{}", &text[..60]);
            assert_shows(&text, 400, &intent, &[&answer]);
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn damaged_content_is_still_bounded(
        sample in 0..10usize,
        edits in prop::collection::vec((0..20_000usize, 0..200usize, "[\"\\\\{}\\[\\],:|#`<>@ \r\n\t\x1bé語-]{0,4}"), 0..6),
        budget in any_budget(),
        strategy in prop::sample::select(vec![Strategy::Truncate, Strategy::Summarize, Strategy::Hybrid]),
        intent in "(highest |error |2001-03-04 |wh |語 ){0,3}",
    ) {
        let mut text = samples()[sample].1.clone();
        for (at, length, insertion) in edits {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + length), &insertion);
        }
        if let crate::Fitted::Trimmed { view, .. } = fit(&Content::text(&text), &Request { budget, method: Method { strategy, ..Method::default() }, ..request(0, &intent) }) {
            prop_assert!(view.tokens == reference(&view.text) && view.tokens <= budget.tokens());
        }
    }
}

#[test]
fn a_record_comes_whole_with_its_path_and_without_boilerplate() {
    let record = r#"[123] | 123 | "wbcd" | "2020-01-01T10:23:00Z" | "ok""#;
    let views = [users().to_string(), format!("{:#}", users())].map(|text| {
        assert_shows(
            &text,
            300,
            "wbcd",
            &[
                "has 300 records, and each holds]\n{\"plan\":\"free\",…}",
                "$.data.users | id",
                record,
            ],
        )
    });
    assert!(
        views.iter().all(|view| !view.contains("{/page}") && view.matches("free").count() == 1)
    );
}

#[test]
fn like_records_make_a_table_and_trouble_and_extremes_come_first() {
    let text = users().to_string();
    assert_shows(
        &text,
        1000,
        "",
        &["$.data.users | id | name | seen | status\n[0] | 0 | \"wa\" | ", "\"failed\""],
    );
    assert_shows(&text, 250, "Who was seen latest?", &["10:59:00Z"]);
    let lines = each(500, |n| {
        format!("{{\"id\": 9223372036854775808{n}, \"x\": 1.50, \"k\": \"{}\"}}\n", word(n))
    });
    assert_shows(&lines, 250, "wbcd", &["$ has 500 records", "1.50", "9223372036854775808123"]);
}

#[test]
fn a_long_string_is_shown_in_part_and_says_so() {
    let text = json!({ "path": "a.txt", "content": each(900, |n| format!("This is the line of {}.\n", word(n))) }).to_string();
    assert_shows(&text, 300, "wfaa", &[r#""content":""#, "…", r"line of wfaa.\n", "…"]);
}

#[test]
fn a_log_shows_its_failure_and_summary_and_counts_its_repeats() {
    for intent in ["", "What went wrong?"] {
        let view = assert_shows(
            &build_log(),
            500,
            intent,
            &[
                "differ from the last only in numbers]",
                "\nImportError: no module named yaml\n  at loader.py:12\n",
                "3 passed, 1 failed",
            ],
        );
        assert!(
            view.matches("fetched").count() < 5
                && !view.contains(['\x1b', '\r'])
                && !view.contains("progress 5"),
            "{view}"
        );
    }
}

#[test]
fn a_table_keeps_its_header_and_whole_rows() {
    for separator in [",", ";", "\t"] {
        let (text, spelt) = (weather(separator), |row: &str| row.replace('_', separator));
        let header = spelt("date_rainfall_note\n");
        assert_shows(
            &text,
            200,
            "sun",
            &[&header, "2000 rows in all", &spelt("\n2002-09-05_20_\"hail,\nthen sun\"\n")],
        );
        assert_shows(&text, 170, "March 4th, 2001", &[&header, "\n2001-03-04"]);
        assert_shows(&text, 170, "highest rainfall", &[&header, &spelt("_99_")]);
        assert_shows(&text, 200, "the wettest dry day", &[&header, &spelt("_99_")]);
        assert_shows(&text, 200, "the latest date", &[&header, "\n2005-12-12"]);
    }
}

#[test]
fn code_stands_under_its_signatures_with_its_line_numbers() {
    let text = source();
    let number = text[..text.find("class Part5").unwrap()].lines().count();
    assert_shows(
        &text,
        350,
        "return 53",
        &[
            &format!("to line {number}]\nclass Part5:\n"),
            "\n    def wd(self):\n",
            "\n        return 53\n",
        ],
    );
    let outline = assert_shows(&text, 1000, "", &["class Part0:", "    def wb(", "class Part7:"]);
    assert!(outline.matches("def ").count() > outline.matches("return").count() + 10);
}

#[test]
fn prose_stands_under_its_heading_and_yaml_under_its_keys() {
    assert_shows(&manual(), 300, "wbh", &["\n## Part 17\n", "The code is wbh. "]);
    let outline =
        assert_shows(&manual(), 1000, "", &["It opens here.", "## Part 1\n", "## Part 25\n"]);
    assert!(outline.matches("# no heading").count() < 4, "{outline}");
    assert_shows(&pods(), 160, "wbcd", &["pod123", "    image: wbcd\n"]);
}

#[test]
fn a_hunk_comes_whole_under_its_commit_and_file() {
    let hunk = format!("@@ -1,9 +1,9 @@\n first\n{}+wfb\n last 51\n", " same line\n".repeat(20));
    assert_shows(&commits(), 300, "wfb", &["commit 25\n", "diff --git a/f51 b/f51\n", &hunk]);
    let coloured = commits().replace("+wfb", "\x1b[32m+wfb\x1b[m");
    assert_shows(&coloured, 100, "wfb", &["\n+wfb\n"]);
}

#[test]
fn among_several_files_an_excerpt_follows_its_own_name() {
    let file = |n: usize| {
        format!("/data/{n}.txt:\n{}", each(200, |line| format!("{}\n", word(1000 * n + line))))
    };
    let view = assert_shows(
        &(1..5).map(file).collect::<Vec<_>>().join("\n---\n"),
        400,
        &word(3100),
        &["/data/3.txt:\n", &word(3100)],
    );
    assert!(
        view[..view.find(&word(3100)).unwrap()].rsplit("/data/").next().unwrap().starts_with('3')
    );
}

#[test]
fn a_long_wrapped_paragraph_comes_apart_into_sentences() {
    let paragraph = "This sentence is one of very many, and it has a line of its own.\n".repeat(80);
    for end in ["\n", &"\n".repeat(2000), "==> b.txt <==\n"] {
        let text = format!("## Title\n\n{paragraph}{end}").repeat(3);
        let layout = read(&text);
        assert!((0..layout.unit_count()).all(|unit| layout.text(unit).trim().len() < 400));
    }
}

#[test]
fn an_excerpt_stands_under_its_own_owner() {
    // Each makes the part of one owner, from its name and its lines.
    type Part = fn(&str, &str) -> String;
    let forms: [(Part, &str); 8] = [
        (|name, lines| format!("{name},amount,place\n{lines}\n"), "WORD,1,2\n"),
        (|name, lines| format!("|{name}|amount|\n|---|---|\n{lines}\n"), "|WORD|1|\n"),
        (
            |name, lines| format!("- kind: Pod\n  metadata:\n    name: {name}\n  status:\n{lines}"),
            "    WORD: ready\n",
        ),
        (|name, lines| format!("{name}: &base # note\n{lines}"), "  WORD: ready\n"),
        (|name, lines| format!("class {name}(Base):\n# a note\n{lines}"), "    WORD = call(1)\n"),
        (
            |name, lines| {
                format!(
                    "\x1b[1mdiff --git a/{name} b/{name}\x1b[m\n\x1b[1m+++ b/{name}\x1b[m\n\x1b[36m@@ -1 +1 @@\x1b[m\n{lines}"
                )
            },
            "\x1b[32m+WORD\x1b[m\n",
        ),
        (|name, lines| format!("src/{name}.rs\n{lines}"), "12:let WORD = 1;\n"),
        (|name, lines| format!("./{name}:\n{lines}\n"), "WORD.txt\n"),
    ];
    for (part, line) in forms {
        let lines =
            |owner: usize| each(60, |n| line.replace("WORD", &word(100 * owner + n + 1000)));
        let text = each(9, |owner| part(&word(owner), &lines(owner)));
        let view = assert_shows(&text, 600, &word(1530), &[&word(1530)]);
        let above = &view[..view.find(&word(1530)).unwrap()];
        let is_owner = |found: &&str| found.len() == 2 && found.starts_with('w');
        assert_eq!(above.split(|c: char| !c.is_alphabetic()).rfind(is_owner), Some("wf"), "{view}");
    }
}

#[test]
fn a_tables_header_is_found_below_a_padded_title_and_its_dates_are_read_alike() {
    let rows = each(600, |n| format!("{:02}/{:02}/2024,{},x\n", 1 + n % 28, 1 + n % 11, word(n)));
    let text = format!("Report,,\nday,who (a:b),note\n{rows}05/12/2024,last,x\n{rows}");
    assert_shows(&text, 220, "latest day", &["day,who", "1201 rows in all", "05/12/2024"]);
}

#[test]
fn a_value_that_only_some_records_repeat_is_not_said_of_all() {
    let record = |n| if n % 2 == 0 { r#"{"role":"admin","role":"admin"}"# } else { r#"{"x":1}"# };
    let text = each(400, |n| format!("{}\n", record(n)));
    assert!(!assert_shows(&text, 200, "role", &["admin"]).contains("each holds"));
}

#[test]
fn the_highest_number_is_found_however_it_is_written() {
    for [usual, middle, highest] in [
        ["993", "6,678", "510,243"],
        ["993", "6.678", "510.243"],
        ["993", "6 678", "1 510 243"],
        ["1,5", "510,243", "993"],
    ] {
        let size = |n| match n {
            200 => highest,
            300 => middle,
            _ => usual,
        };
        let rows = each(600, |n| format!("{};{};a;b\n", word(n), size(n)));
        let text = format!("Details;;Notes;\nname;size;x;y\n{rows}");
        assert_shows(&text, 130, "highest size", &["name;size", &format!("wcaa;{highest};")]);
    }
}
