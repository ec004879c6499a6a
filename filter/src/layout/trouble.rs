//! Recognises the lines and values that say that something went wrong, or how it all turned out.

use std::sync::LazyLock;

use regex::Regex;

use crate::rank::query_words;

/// All that [`severity`] looks for starts with one of these, which are quick to find.
pub static HINT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(
        r"(?i-u)err|fail|exception|panic|fatal|traceback|assert|time[d ]*out|denied|refused|crash|fault|expect|not |can't|cannot|unable|warn|critical|abort|killed|invalid|exit|pass|tests|build s|cancel|backoff|unhealthy|caused by",
    )
});

static FAILURE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(
        r#"(?-u)(?:^|[\s\[(":#*-])(?i:errors?|err!|fail|failed|failures?|failing|exception|panic|panicked|fatal|traceback|crash|crashed|segfault|critical|unexpected|caused by)(?:$|[\s\[\])":!,-]|\.(?:\s|$))|\w(?:Error|Exception|Failure)(?::|\s|$)|^\s*E   |^\s*not ok|(?i:expected)\b[ -~]*\b(?i:but|got|actual|to (?:equal|be))\b"#,
    )
});

static SETBACK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:assert(?:ion)?|timed? ?out|denied|refused|fault|expected|not found|no such|could not|can't|cannot|unable to|abort(?:ed|ing)?|killed|invalid|cancell?ed|backoff|unhealthy)\b",
    )
});

static WARNING: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(r"(?i-u)warn(?:ing)?\b"));

static SUMMARY: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b\d+ (?:tests? )?(?:passed|failed|passing|failing|completed)\b|\btests(?: run)?: +\d|\bran \d+ tests|\bbuild (?:success|fail)|\bexit(?:ed)?(?: with| code| status)+:? -?[1-9]",
    )
});

/// Counts of zero, and the marks of a test that passed, whatever its name.
static ALL_CLEAR: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(
        r"(?i-u:\b(?:errors?|failures?|failed|warnings?)[:=] ?0\b|\b(?:0|no) (?:errors?|failures?|failed|failing|warnings?))|^.*(?:✓|✔|√).*|^.*(?:\.\.\. ok|(?-u:\b)PASS(?:ED)?(?-u:\b)).*",
    )
});

fn pattern(text: &str) -> Option<Regex> {
    Regex::new(text).ok()
}

fn is_in(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

/// Returns 1 for a failure, less for what may be one, and 0 for anything else.
pub fn severity(text: &str) -> f32 {
    let text = ALL_CLEAR.as_ref().map_or(text.into(), |clear| clear.replace_all(text, " "));
    match (is_in(&FAILURE, &text), is_in(&WARNING, &text)) {
        (true, false) => 1.0,
        (false, false) if is_in(&SETBACK, &text) => 0.55,
        (true, true) => 0.5,
        (false, true) => 0.3,
        (false, false) => 0.0,
    }
}

pub fn is_summary(line: &str) -> bool {
    is_in(&SUMMARY, line)
}

/// Whether a query asks what went wrong, in whatever words the text may say it.
pub fn is_asked_about(query: &str) -> bool {
    let beginnings = [
        "fail",
        "error",
        "wrong",
        "broke",
        "break",
        "crash",
        "problem",
        "exception",
        "panic",
        "trouble",
        "unhealthy",
        "cause",
    ];
    query_words(query).iter().any(|word| beginnings.iter().any(|start| word.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_told_from_talk_of_one() {
        for line in [
            "error[E0308]: mismatched types",
            "ImportError: no module named x",
            "test a ... FAILED",
            "Tests run: 3, Failures: 0, Errors: 1",
        ] {
            assert_eq!(severity(line), 1.0, "{line}");
        }
        for line in [
            "Compiling thiserror v2",
            "GET /errors/list",
            "test handles error ... ok",
            "3 passed; 0 failed",
            "  ✓ throws an error",
        ] {
            assert_eq!(severity(line), 0.0, "{line}");
        }
        assert!(
            is_summary("3 passed; 0 failed")
                && [&HINT, &SETBACK].iter().all(|pattern| pattern.is_some())
        );
    }
}
