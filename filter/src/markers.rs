//! The lines that the hub adds to text, and how to recognise them again.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use crate::Selection;

const RATIONED: &str = " The session's token budget is running out.";

/// How the reader of a view can get what was left out.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Retrieval {
    /// By calling `scp_get_more`.
    GetMore,
    /// Only by repeating the call, which changes nothing.
    CallAgain,
    /// By running `scp-hub filter` again.
    RunAgain,
    /// Not at all: `scp_get_more` is hidden, and the call may have had an effect.
    Unavailable,
}

/// Why a view doesn't show what its reader may expect.
#[derive(Clone, Copy)]
pub(crate) enum Remark {
    RepeatsWithheld,
    Rationed,
    NoMatch,
}

/// The first line of a view.
pub(crate) struct Notice<'a> {
    pub request_id: &'a str,
    pub retrieval: Retrieval,
    pub shown: usize,
    pub total: usize,
    pub tokens_left_out: usize,
    pub remark: Option<Remark>,
}

impl Notice<'_> {
    pub fn line(&self) -> String {
        let Self { request_id, shown, total, .. } = self;
        let left_out = rounded(self.tokens_left_out);
        let remark = match self.remark {
            Some(Remark::RepeatsWithheld) => {
                " Same result as before: the parts sent then aren't repeated."
            }
            Some(Remark::Rationed) => RATIONED,
            Some(Remark::NoMatch) => " No word of the query occurs.",
            None => "",
        };
        let advice = match self.retrieval {
            Retrieval::GetMore => "For more, call scp_get_more.",
            Retrieval::CallAgain => "For other parts, call again with another _scp.intent.",
            Retrieval::RunAgain => "For other parts, give another --intent.",
            Retrieval::Unavailable => "This client can't fetch the rest.",
        };
        format!(
            "[scp: partial view, {shown} of {total} chunks, request_id={request_id}, about \
             {left_out} tokens left out.{remark} The source is intact. {advice}]\n"
        )
    }
}

/// Marks text left out from byte `offset`, with anything more to say of it or of what follows.
pub(crate) fn gap(view: &mut String, offset: usize, remark: &str) {
    if !view.is_empty() && !view.ends_with('\n') {
        view.push('\n');
    }
    view.extend([
        "[scp: gap, offset=",
        &offset.to_string(),
        if remark.is_empty() { "" } else { "; " },
        remark,
        "]\n",
    ]);
}

/// The last line of a view, which says what there is to ask for.
pub(crate) fn digest(topics: &[String]) -> String {
    format!("[scp: left out, among more: {}]\n", topics.join("; "))
}

/// The first line of a page, where `holds` says what is on it.
pub(crate) fn page(selection: &Selection<'_>, holds: &str, next_offset: Option<usize>) -> String {
    let request_id = selection.request_id;
    let remark = if selection.budget.is_rationed() { RATIONED } else { "" };
    let advice = next_offset
        .map_or("No further page.".to_owned(), |offset| format!("To go on, add offset={offset}."));
    format!("[scp: page, {holds}, request_id={request_id}.{remark} {advice}]\n")
}

pub(crate) fn line_span(lines: RangeInclusive<usize>) -> String {
    match lines.into_inner() {
        (first, last) if first == last => format!("line {first}"),
        (first, last) => format!("lines {first}-{last}"),
    }
}

/// Whether any string in `json` holds a notice or a gap marker, however it is escaped.
pub fn holds_marker(json: &str) -> bool {
    static MARKER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let kinds = ["partial view,", "page,", "gap,", "left out,"].map(any_spelling).join("|");
        Regex::new(&format!("{}(?:{kinds})", any_spelling("[scp: "))).ok()
    });
    MARKER.as_ref().is_none_or(|marker| marker.is_match(json))
}

/// A pattern for ASCII `text` in a JSON string, where each character may be a `\u` escape.
fn any_spelling(text: &str) -> String {
    text.bytes().map(|byte| format!(r"(?:\x{byte:02x}|\\u00(?i-u:{byte:02x}))")).collect()
}

/// Writes an estimate with three significant digits and thousands separators.
fn rounded(number: usize) -> String {
    let step = 10usize.pow(number.max(1).ilog10().saturating_sub(2));
    let mut digits = ((number + step / 2) / step * step).to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_marker_is_recognised() {
        let notice = Notice {
            request_id: "req_1",
            retrieval: Retrieval::GetMore,
            shown: 1,
            total: 2,
            tokens_left_out: 3,
            remark: None,
        };
        let selection = Selection {
            request_id: "req_1",
            budget: crate::Budget::MIN,
            selector: crate::Selector::All,
            offset: 0,
            limit: None,
        };
        let mut marker = String::new();
        gap(&mut marker, 7, "");
        for line in [notice.line(), marker, digest(&[]), page(&selection, "line 1", None)] {
            assert!(
                holds_marker(&json!({ "edits": [format!("a\n{line}b")] }).to_string()),
                "{line}"
            );
        }
        assert!(holds_marker(r#"{"text":"\u005Bscp:\u0020gap, offset=3]"}"#));
    }

    #[test]
    fn talk_of_scp_is_no_marker() {
        assert!(!holds_marker(r#"{"text":"[scp: copy failed] scp: gap, [scp]"}"#));
    }

    #[test]
    fn estimates_are_rounded() {
        let written = [0, 999, 1_234, 11_649, 9_996_000].map(rounded);
        assert_eq!(written, ["0", "999", "1,230", "11,600", "10,000,000"]);
    }
}
