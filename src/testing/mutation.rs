//! Seeded mutation of valid inputs, biased towards what trips a JSON reader.

use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;

use super::{for_each_seed, pick};

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "{", "}", "[", "]", "\"", ",", ":", "\\", " ", "\n", "\r", "\t", "\0", "-", ".", "0", "9", "é", "😀", "\u{feff}",
    "\\\"", "\\\\", "\\n", "\\u", "\\u0041", "\\ud800", "\\udc00", "\\ud83d\\ude00",
];

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "null", "true", "{}", "[]", "[1]", "\"\"", "\"\\ud800\"", "\"claimed\"", "{\"todo\":null}", "-1", "0", "0.5",
    "1e999", "-1e999", "9007199254740991", "9223372036854775807", "18446744073709551616",
];

/// Far more levels than a recursive reader has stack for.
const VERY_DEEP: usize = 100_000;

/// Gives `check` mutants of the samples. It returns whether the reader accepted the input, and both
/// answers must come up, or the mutants were not testing much.
pub fn fuzz(reader: &str, samples: &[&str], mut check: impl FnMut(&[u8]) -> bool) {
    const INPUTS_FOR_A_SEED: usize = 500;
    let mut outcomes = [0, 0];
    for_each_seed(16, &format!("fuzz inputs ({reader})"), |rng| {
        for _ in 0..INPUTS_FOR_A_SEED {
            let sample = pick(rng, samples);
            let input = mutate(rng, sample.as_bytes());
            let accepted = panic::catch_unwind(AssertUnwindSafe(|| check(&input)))
                .unwrap_or_else(|_| panic!("failed on {}", input[..input.len().min(2000)].escape_ascii()));
            outcomes[usize::from(accepted)] += 1;
        }
        INPUTS_FOR_A_SEED
    });
    assert!(outcomes.iter().all(|&count| count >= 20), "refused and accepted: {outcomes:?}");
}

pub fn mutate(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..pick(rng, &[1, 1, 1, 2, 4]) {
        let start = rng.usize(..=bytes.len());
        let span = start..rng.usize(start..=bytes.len().min(start + 12));
        let (replaced, replacement) = match rng.u8(..10) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (span, Vec::new()),
            2 => (start..bytes.len().min(start + 1), vec![rng.u8(..)]),
            3 => (start..start, bytes[span].to_vec()),
            4..7 => (start..start, pick(rng, TOKENS).into()),
            _ => (next_value(&bytes, start), value(rng).into_bytes()),
        };
        bytes.splice(replaced, replacement);
    }
    bytes
}

/// From after the next colon to the next delimiter, which is a whole value if that is a plain one.
fn next_value(bytes: &[u8], from: usize) -> std::ops::Range<usize> {
    let start = memchr::memchr(b':', &bytes[from..]).map_or(from, |at| from + at + 1);
    start..memchr::memchr3(b',', b'}', b']', &bytes[start..]).map_or(start, |at| start + at)
}

fn value(rng: &mut Rng) -> String {
    let depth = match rng.u16(..1000) {
        0..4 => VERY_DEEP,
        4..40 => rng.usize(590..610),
        _ => return pick(rng, VALUES).into(),
    };
    let (open, close) = pick(rng, &[("[", "]"), ("{\"a\":", "}")]);
    [open.repeat(depth), "0".into(), close.repeat(depth)].concat()
}
