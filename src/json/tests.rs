//! The passes over JSON text, against `serde_json` and against plain models.

use std::fmt::Write;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Fields, MAX_DEPTH, Text, check_value, compact};
use crate::Error;
use crate::testing::{for_each_seed, fuzz, pick};

const OBJECTS: [&str; 2] = [
    r#"{"a":1,"b c":"[{ \" \\","\u0064":[true,{"e":null}],"f":"\\"}"#,
    "{\n\t\"a\" : [ 1 , \"é \\n\" ] ,\r\n \"b\": { \"c\": 2 }\n}",
];

/// The characters that are not in a string literal.
fn structure(json: &str) -> String {
    let (mut quoted, mut escaped) = (false, false);
    let is_outside = |character: &char| {
        let was_quoted = quoted;
        quoted ^= *character == '"' && !escaped;
        escaped = quoted && *character == '\\' && !escaped;
        !quoted && !was_quoted
    };
    json.chars().filter(is_outside).collect()
}

/// `JSON.stringify` of a string.
fn stringify(units: &[u16]) -> String {
    let spell = |decoded: Result<char, std::char::DecodeUtf16Error>| match decoded {
        Ok(character @ ('"' | '\\')) => format!("\\{character}"),
        Ok('\n') => "\\n".into(),
        Ok('\u{8}') => "\\b".into(),
        Ok(control @ ..' ') => format!("\\u{:04x}", u32::from(control)),
        Ok(character) => character.into(),
        Err(lone) => format!("\\u{:04x}", lone.unpaired_surrogate()),
    };
    format!("\"{}\"", char::decode_utf16(units.iter().copied()).map(spell).collect::<String>())
}

#[test]
fn every_spelling_of_a_string_gives_the_same_text() {
    const UNITS: &[u16] =
        &[0, 8, 10, 0x1F, 0x22, 0x2F, 0x5C, 0x75, 0x7F, 0xE9, 0x2028, 0xD7FF, 0xD800, 0xDBFF, 0xDC00, 0xDFFF, 0xFFFF];
    for_each_seed(8000, "fuzz inputs (string spellings)", |rng| {
        let units: Vec<_> = (0..rng.usize(..7)).map(|_| pick(rng, UNITS)).collect();
        let mut literal = String::from('"');
        for &unit in &units {
            match rng.u8(..3) {
                0 => write!(literal, "\\u{unit:04X}").unwrap(),
                1 if unit == 0x2F => literal.push_str("\\/"),
                _ => literal.push_str(stringify(&[unit]).strip_prefix('"').unwrap().strip_suffix('"').unwrap()),
            }
        }
        literal.push('"');
        assert_eq!(serde_json::from_str::<Text>(&literal).unwrap().json(), stringify(&units), "{literal}");
        1
    });
}

#[test]
fn text_agrees_with_serde() {
    fuzz("text", &[r#""a\u00e9\n\/😀\ud83d\ude00""#, r#""\ud800\\u""#, r#""plain""#], |bytes| {
        let text = serde_json::from_slice::<Text>(bytes);
        if let Ok(plain) = serde_json::from_slice::<String>(bytes) {
            assert_eq!(text.as_ref().unwrap(), &Text::new(&plain));
        }
        text.inspect(|text| assert_eq!(&serde_json::from_str::<Text>(text.json()).unwrap(), text)).is_ok()
    });
}

#[test]
fn compacting_removes_only_white_space_between_tokens() {
    fuzz("compact", &OBJECTS, |bytes| {
        let json = String::from_utf8_lossy(bytes);
        let compacted = compact(&json);
        let Ok(value) = serde_json::from_str::<Value>(&json) else { return false };
        assert_eq!(serde_json::from_str::<Value>(&compacted).unwrap(), value);
        assert_eq!(structure(&compacted), structure(&json).replace([' ', '\t', '\r', '\n'], ""));
        true
    });
}

#[test]
fn fields_keep_an_object_whole() {
    fuzz("fields", &OBJECTS, |bytes| {
        let json = String::from_utf8_lossy(bytes);
        let copy = Fields::of(Some(&json)).to_string();
        let Ok(object @ Value::Object(_)) = serde_json::from_str(&json) else { return false };
        assert_eq!(serde_json::from_str::<Value>(&copy).unwrap(), object);
        true
    });
}

#[test]
fn the_depth_check_refuses_exactly_what_is_too_deep() {
    fuzz("depth check", &OBJECTS, |bytes| {
        let json = String::from_utf8_lossy(bytes);
        // Short inputs never reach the real limit, so each is also checked as if only two levels were left.
        let outcomes = [MAX_DEPTH, 2].map(|allowed| (allowed, check_value("it", &json, MAX_DEPTH - allowed)));
        if !json.starts_with('{') || serde_json::from_str::<IgnoredAny>(&json).is_err() {
            return false;
        }
        let (mut depth, mut deepest) = (0, 0);
        for byte in structure(&json).bytes() {
            depth = depth + usize::from(b"[{".contains(&byte)) - usize::from(b"]}".contains(&byte));
            deepest = deepest.max(depth);
        }
        for (allowed, outcome) in outcomes {
            assert_eq!(matches!(outcome, Err(Error::LimitExceeded { .. })), deepest > allowed);
        }
        true
    });
}

#[test]
fn only_surrogates_without_a_partner_are_replaced() {
    let seeds = [r#""\ud83d\ude00 \uD83D\uDE00""#, r#""\ud83d\ud83d\ude00\uDE00""#, r#""\\ud83d\ude00 \udbff""#];
    fuzz("surrogates", &seeds, |bytes| {
        let Ok(text) = serde_json::from_slice::<Text>(bytes) else { return false };
        let json = String::from_utf8_lossy(bytes);
        let replaced = super::replace_lone_surrogates(&json);
        assert!(serde_json::from_str::<String>(&replaced).is_ok(), "{replaced}");
        assert_eq!(replaced == json, text.plain().is_some(), "{json}");
        true
    });
}
