//! Comparing a copy with its source, both as JSON text.

use napi_derive::napi;
use prism_harness::compare::{self, LoneSurrogates};

#[napi(catch_unwind)]
pub fn is_same_value(source: String, copy: String, keeps_lone_surrogates: bool) -> bool {
    compare::is_copy_of_value(&source, &copy, lone_surrogates(keeps_lone_surrogates))
}

#[napi(catch_unwind)]
pub fn is_same_thread(source: String, copy: String, keeps_lone_surrogates: bool) -> bool {
    compare::is_copy_of_thread(&source, &copy, lone_surrogates(keeps_lone_surrogates))
}

fn lone_surrogates(are_kept: bool) -> LoneSurrogates {
    if are_kept { LoneSurrogates::Kept } else { LoneSurrogates::Replaced }
}
