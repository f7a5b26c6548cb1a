//! Reading the boot and pid namespace that a lock directory's record names, and remembering how that last went.
//!
//! The values are read again for each use, since a process that is restored from a checkpoint has new ones.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::storage::file::platform;

#[derive(Clone, Copy)]
pub struct IdentitySample {
    pub is_known: bool,
    /// Whether another reading would give the same answer.
    pub is_definitive: bool,
    pub duration: Duration,
}

static LATEST: Mutex<Option<IdentitySample>> = Mutex::new(None);

pub fn sample_identity() -> Option<(String, String)> {
    let started = Instant::now();
    let identity = platform::process_identity();
    let is_known = identity.is_some();
    // Only Linux is asked, so elsewhere the answer never changes.
    let is_definitive = is_known || !cfg!(target_os = "linux");
    *LATEST.lock() = Some(IdentitySample { is_known, is_definitive, duration: started.elapsed() });
    identity
}

pub fn latest_identity_sample() -> Option<IdentitySample> {
    *LATEST.lock()
}
