//! Whether a copy holds what its source does.
//!
//! A store may respell JSON, so values are compared by what they mean.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json;

/// What the store that has the copy does with half of a surrogate pair.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LoneSurrogates {
    Kept,
    /// With U+FFFD.
    Replaced,
}

impl LoneSurrogates {
    fn as_stored(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Kept => Cow::Borrowed(text),
            Self::Replaced => json::replace_lone_surrogates(text),
        }
    }
}

pub fn is_copy_of_value(source: &str, copy: &str, surrogates: LoneSurrogates) -> bool {
    json::is_same_value(&surrogates.as_stored(source), &surrogates.as_stored(copy))
}

/// Compares two lists of a thread's entries.
pub fn is_copy_of_thread(source: &str, copy: &str, surrogates: LoneSurrogates) -> bool {
    if source == copy {
        return true;
    }
    let (source, copy) = (surrogates.as_stored(source), surrogates.as_stored(copy));
    let (Ok(originals), Ok(copies)) = (json::parse::<Vec<Entry>>(&source), json::parse::<Vec<Entry>>(&copy)) else {
        return false;
    };
    originals.len() == copies.len() && originals.iter().zip(&copies).all(|(entry, copy)| entry.is_kept_by(copy))
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    position: Option<&'a RawValue>,
    #[serde(borrow)]
    message: &'a RawValue,
    #[serde(borrow)]
    run_id: Option<&'a RawValue>,
    #[serde(borrow)]
    recorded_at: Option<&'a RawValue>,
    /// Whether PHP's harness wrote the row, without which PHP ignores the marks in it.
    harness: Option<bool>,
    /// The row as PHP reads it, which only a database has.
    #[serde(borrow)]
    row: Option<&'a RawValue>,
}

impl Entry<'_> {
    /// A row must have a position and a time, so a copy may add those where its source has none.
    fn is_kept_by(&self, copy: &Self) -> bool {
        let is_same = |ours: &RawValue, theirs: &RawValue| json::is_same_value(ours.get(), theirs.get());
        let is_kept = |ours: Option<&RawValue>, theirs: Option<&RawValue>| {
            ours.is_none_or(|ours| theirs.is_some_and(|theirs| is_same(ours, theirs)))
        };
        is_same(self.message, copy.message)
            && is_kept(self.position, copy.position)
            && is_kept(self.run_id, copy.run_id)
            && is_kept(copy.run_id, self.run_id)
            && self.second().is_none_or(|second| copy.second() == Some(second))
            && self.harness.unwrap_or(false) == copy.harness.unwrap_or(false)
            && (copy.row.is_none() || is_kept(self.row, copy.row))
    }

    /// Rows keep whole seconds.
    fn second(&self) -> Option<i64> {
        let text: String = serde_json::from_str(self.recorded_at?.get()).ok()?;
        text.parse().ok().map(jiff::Timestamp::as_second)
    }
}

#[cfg(test)]
mod tests {
    use super::LoneSurrogates::{Kept, Replaced};
    use super::{is_copy_of_thread, is_copy_of_value};

    #[test]
    fn a_lone_surrogate_may_be_replaced_only_where_the_store_does_that() {
        let (source, copy) = (r#"{"a":"\ud800"}"#, r#"{"a":"\ufffd"}"#);
        assert!(is_copy_of_value(source, copy, Replaced) && !is_copy_of_value(source, copy, Kept));
    }

    #[test]
    fn a_thread_keeps_its_positions_marks_and_rows() {
        let source = r#"[{"position":5,"message":{},"run_id":"r","recorded_at":"2026-01-01T00:00:00.500Z","harness":true,"row":{"type":"a"}}]"#;
        let is_kept = |from, to| is_copy_of_thread(source, &source.replace(from, to), Kept);
        assert!(is_kept(".500Z", "+00:00") && is_kept(r#","row":{"type":"a"}"#, ""));
        for (from, to) in [(":5", ":1"), (r#""r""#, "null"), ("00.500", "01.500"), ("true", "false"), (r#""a""#, "1")] {
            assert!(!is_kept(from, to), "{from} became {to}");
        }
    }
}
