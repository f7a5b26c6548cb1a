//! JSON kept as text. What an operation does not touch is never decoded, so 64-bit integers, lone
//! surrogates and key order all survive.

mod equality;
mod expected;
mod object;
mod scan;
#[cfg(test)]
mod tests;
mod text;

use serde::Deserialize;
use serde_json::value::RawValue;

pub use equality::is_same_value;
pub(crate) use expected::writes_exactly;
pub use object::{Fields, ListEntry, WithList};
pub use scan::{MAX_BYTES, MAX_DEPTH, check_size, check_value};
pub(crate) use scan::{compact, decode};
pub use scan::{exceeds_depth, replace_lone_surrogates};
pub use text::Text;

use crate::{Error, Result};

/// Parses stored text.
pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        if error.is_data() {
            Error::unmappable(error)
        } else {
            Error::unmappable(format_args!("not valid JSON ({error})"))
        }
    })
}

pub(crate) fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

/// The value, if it is a number.
pub(crate) fn number(value: &RawValue) -> Option<f64> {
    value.get().parse().ok()
}
