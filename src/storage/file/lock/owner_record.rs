//! The record in a lock directory. Later releases never reclaim one that has a member more or less.

use serde::{Deserialize, Serialize};

use super::identity_sample::sample_identity;
use crate::storage::file::platform;
use crate::time;

pub const MAX_BYTES: usize = 4096;

const VERSION: u8 = 2;

/// Later releases refuse a number that JavaScript cannot hold exactly.
const LATEST_EXPIRY: f64 = 9_007_199_254_740_991.0;

/// As Node names it.
const PLATFORM: &str = match (cfg!(windows), cfg!(target_vendor = "apple")) {
    (true, _) => "win32",
    (_, true) => "darwin",
    _ => "linux",
};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnerRecord {
    version: u8,
    pid: u32,
    identity: Identity,
    nonce: String,
    released: bool,
    /// In seconds. No port acts on it, so it is never renewed.
    expires_at: i64,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Identity {
    platform: String,
    boot_id: String,
    pid_namespace: Option<String>,
}

impl Identity {
    fn of_this_process() -> Option<Self> {
        let (boot_id, pid_namespace) = sample_identity()?;
        Some(Self { platform: PLATFORM.into(), boot_id, pid_namespace: Some(pid_namespace) })
    }

    /// Equal to nobody's, so no peer judges the owner by its pid.
    fn unknown() -> Self {
        Self { platform: PLATFORM.into(), boot_id: "unknown".into(), pid_namespace: None }
    }
}

pub fn file_name(nonce: &str) -> String {
    format!("owner-{nonce}.json")
}

pub fn nonce_in(file_name: &str) -> Option<&str> {
    file_name.strip_prefix("owner-")?.strip_suffix(".json")
}

/// This process's record.
pub fn render(nonce: &str, ttl_seconds: f64) -> String {
    let record = OwnerRecord {
        version: VERSION,
        pid: std::process::id(),
        identity: Identity::of_this_process().unwrap_or_else(Identity::unknown),
        nonce: nonce.to_owned(),
        released: false,
        expires_at: (time::now() / 1000.0 + ttl_seconds).clamp(0.0, LATEST_EXPIRY) as i64,
    };
    serde_json::to_string(&record).expect("a record has only strings, integers and booleans") + "\n"
}

impl OwnerRecord {
    /// The record, if it is well formed and its pid means something on this host.
    pub fn parse_local(record: &[u8], nonce: &str) -> Option<Self> {
        let well_formed = record.len() <= MAX_BYTES
            && record.ends_with(b"\n")
            // Serde would also fill a struct from a list.
            && serde_json::from_slice(record).is_ok_and(|whole: serde_json::Value| whole["identity"].is_object())
            && nonce.len() == 32
            && nonce.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let owner: Self = serde_json::from_slice(record).ok().filter(|_| well_formed)?;
        let is_local = Identity::of_this_process().is_some_and(|ours| ours == owner.identity);
        (owner.version == VERSION && owner.pid > 0 && owner.nonce == nonce && is_local).then_some(owner)
    }

    /// Whether its owner has released the lock or died.
    pub fn is_gone(&self) -> bool {
        self.released || platform::process_is_gone(self.pid)
    }
}
