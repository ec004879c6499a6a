//! JSON values in a form where equal values compare equal.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::json;

/// Each level is scanned once more, so depth is what bounds the work.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Literal {
    /// `true`, `false` or `null`.
    Word(String),
    /// `digits × 10^exponent`, exactly, with no zero at either end of the digits.
    Number {
        negative: bool,
        digits: String,
        exponent: i64,
    },
    Text(String),
    List(Vec<Literal>),
    Map(BTreeMap<String, Literal>),
}

impl Literal {
    /// Reads valid JSON. `None` means a duplicate key, or too deep or large a value to compare.
    pub fn parse(json: &str) -> Option<Self> {
        Self::parse_at(json, 0)
    }

    fn parse_at(json: &str, depth: usize) -> Option<Self> {
        if depth > MAX_DEPTH {
            return None;
        }
        let child = |json| Self::parse_at(json, depth + 1);
        Some(match json.as_bytes().first()? {
            b'"' => Self::Text(json::string(json)?.into_owned()),
            b'[' => {
                Self::List(json::elements(json)?.into_iter().map(child).collect::<Option<_>>()?)
            }
            b'{' => {
                let mut map = BTreeMap::new();
                for (key, value) in json::members(json)? {
                    if map.insert(key.into_owned(), child(value)?).is_some() {
                        return None;
                    }
                }
                Self::Map(map)
            }
            b't' | b'f' | b'n' => Self::Word(json.to_owned()),
            _ => Self::number(json)?,
        })
    }

    /// Reads decimal text, also in the forms that JSON forbids and servers accept: `+5`, `05`,
    /// `5.`.
    fn number(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_end_matches('0');
        let shift = i64::try_from(significant.len()).ok()? - i64::try_from(whole.len()).ok()?;
        let exponent = exponent.parse::<i64>().ok()?.checked_sub(shift)?;
        let digits = significant.trim_start_matches('0').to_owned();
        let zero = digits.is_empty();
        Some(Self::Number {
            negative: text.starts_with('-') && !zero,
            digits,
            exponent: if zero { 0 } else { exponent },
        })
    }

    /// Whether a lenient server could take this for one of `listed`: as it is, as an element of an
    /// array, written in a string, or rounded to a float. `None` means too deep to tell.
    pub fn could_mean(&self, listed: &[Self]) -> Option<bool> {
        self.could_mean_at(listed, 0)
    }

    fn could_mean_at(&self, listed: &[Self], depth: usize) -> Option<bool> {
        if listed.contains(self) {
            return Some(true);
        }
        match self {
            Self::List(items) => items.iter().try_fold(false, |found, item| {
                Some(found || item.could_mean_at(listed, depth + 1)?)
            }),
            Self::Text(text) => match Self::unquoted(text, depth + 1)? {
                Some(value) => value.could_mean_at(listed, depth + 1),
                None => Some(false),
            },
            Self::Number { exponent, .. } => {
                Some(*exponent < 0 && listed.iter().any(|one| one.float() == self.float()))
            }
            Self::Word(_) | Self::Map(_) => Some(false),
        }
    }

    /// Returns the value that this string spells, if it is a string that spells one.
    pub fn spelt(&self) -> Option<Self> {
        let Self::Text(text) = self else { return None };
        Self::unquoted(text, 0)?
    }

    /// The outer `None` means too deep, and the inner that `text` is only text.
    fn unquoted(text: &str, depth: usize) -> Option<Option<Self>> {
        match (Self::number(text.trim()), serde_json::from_str::<&RawValue>(text)) {
            // A hex id such as `12e3456…` reads as a number out of range.
            (None, Ok(json))
                if !json.get().starts_with(|c: char| c.is_ascii_digit() || c == '-') =>
            {
                Self::parse_at(json.get(), depth).map(Some)
            }
            (number, _) => Some(number),
        }
    }

    fn float(&self) -> Option<f64> {
        let Self::Number { negative, digits, exponent } = self else { return None };
        format!("{}0{digits}e{exponent}", if *negative { "-" } else { "" }).parse().ok()
    }
}
