//! What this process knows about its lock directories.

use std::path::Path;

use napi_derive::napi;
use prism_harness::storage::file;

#[napi(object, object_from_js = false)]
pub struct PendingRelease {
    pub key_digest: String,
    pub nonce: String,
}

#[napi(catch_unwind)]
pub fn pending_releases(directory: String) -> Vec<PendingRelease> {
    let pending = file::pending_releases(Path::new(&directory)).into_iter();
    pending.map(|file::PendingRelease { key_digest, nonce }| PendingRelease { key_digest, nonce }).collect()
}

#[napi(object, object_from_js = false)]
pub struct IdentitySample {
    pub is_known: bool,
    pub is_definitive: bool,
    pub duration_ms: f64,
}

#[napi(catch_unwind)]
pub fn sample_identity() {
    file::sample_identity();
}

#[napi(catch_unwind)]
pub fn latest_identity_sample() -> Option<IdentitySample> {
    let file::IdentitySample { is_known, is_definitive, duration } = file::latest_identity_sample()?;
    Some(IdentitySample { is_known, is_definitive, duration_ms: duration.as_secs_f64() * 1000.0 })
}
