//! Whether two JSON texts mean the same.
//!
//! A store may respell JSON: MySQL reorders an object's members, and PHP escapes other characters than we do.
//! Integers are compared digit by digit, because two that differ beyond 53 bits are one number to JavaScript.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{MAX_DEPTH, Text, exceeds_depth};

/// The comparison recurses, so it refuses text that nests far deeper than a stored value may.
const DEEPEST: usize = MAX_DEPTH + 16;

/// Whether two texts hold the same value, however it is ordered, spaced and spelled.
pub fn is_same_value(one: &str, other: &str) -> bool {
    one == other || (!exceeds_depth(one, DEEPEST) && both(one, other, is_same))
}

/// Parses both texts and compares them. Text that is not a `T` matches nothing.
fn both<'a, T: Deserialize<'a>>(one: &'a str, other: &'a str, matches: impl FnOnce(T, T) -> bool) -> bool {
    match (serde_json::from_str(one), serde_json::from_str(other)) {
        (Ok(one), Ok(other)) => matches(one, other),
        _ => false,
    }
}

fn is_same(one: &RawValue, other: &RawValue) -> bool {
    let (one, other) = (one.get(), other.get());
    if one == other {
        return true;
    }
    match one.as_bytes()[0] {
        b'{' => both(one, other, |ours: HashMap<Text, &RawValue>, theirs| {
            let is_shared = |(name, value): (&Text, &&RawValue)| theirs.get(name).is_some_and(|it| is_same(value, it));
            ours.len() == theirs.len() && ours.iter().all(is_shared)
        }),
        b'[' => both(one, other, |ours: Vec<&RawValue>, theirs| {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| is_same(ours, theirs))
        }),
        b'"' => both(one, other, |ours: Text, theirs| ours == theirs),
        _ => is_same_number(one, other),
    }
}

#[expect(clippy::float_cmp, reason = "two spellings of one number parse to the very same float")]
fn is_same_number(one: &str, other: &str) -> bool {
    let is_integer = |text: &str| !text.contains(['.', 'e', 'E']);
    match (one.parse::<f64>(), other.parse::<f64>()) {
        // Only zero has two spellings as an integer.
        (Ok(ours), Ok(theirs)) => ours == theirs && (ours == 0.0 || !is_integer(one) || !is_integer(other)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::is_same_value;

    #[test]
    fn spelling_makes_no_difference() {
        let source = r#"{"a":[1.0,1e2,"\ud83d\ude00\/"],"\u00e9":{"b":null}}"#;
        assert!(is_same_value(source, r#"{ "é": {"b": null}, "a": [1, 100, "😀/"] }"#));
    }

    #[test]
    fn different_values_differ() {
        let values = ["9007199254740992", "9007199254740993", "\"1\"", "1", "true", "null", "[]", "{}", "[1]", "[1,1]"];
        for one in values {
            for other in values {
                let same = is_same_value(&format!(r#"{{"a":{one}}}"#), &format!(r#"{{ "a": {other} }}"#));
                assert_eq!(same, one == other, "{one} and {other}");
            }
        }
        assert!(!is_same_value(r#"{"a":1}"#, r#"{"a":1,"b":1}"#));
    }

    #[test]
    fn a_lone_surrogate_does_not_hide_that_only_the_order_differs() {
        assert!(is_same_value(r#"{"a":"\ud800","b":1}"#, r#"{"b":1,"a":"\ud800"}"#));
    }
}
