//! The lock of later TypeScript and Python releases: a directory holding `owner-<nonce>.json`.
//! Time never frees one. It takes proof that the owner released it or died, on this very host.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use crate::file::platform;

const MAX_RECORD_BYTES: usize = 4096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Owner {
    version: u8,
    pid: u32,
    identity: Identity,
    nonce: String,
    released: bool,
    #[serde(rename = "expires_at")]
    _expires_at: i64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Identity {
    platform: String,
    boot_id: String,
    pid_namespace: String,
}

/// Removes the directory if its protocol allows, and says whether it did.
pub fn reclaim(lock: &Path) -> bool {
    remove_dead_owner(lock).is_some() && fs::remove_dir(lock).is_ok()
}

/// `None` unless the directory is left empty. An empty one is nobody's: they are only published full.
fn remove_dead_owner(lock: &Path) -> Option<()> {
    let names = fs::read_dir(lock).ok()?.take(3).map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut names = names.collect::<Option<Vec<_>>>()?;
    names.sort();
    let Some((record_name, others)) = names.split_first() else { return Some(()) };
    let nonce = record_name.strip_prefix("owner-")?.strip_suffix(".json")?;
    let release_draft = format!("owner-{nonce}.release.tmp");

    let record_path = lock.join(record_name);
    fs::symlink_metadata(&record_path).ok().filter(fs::Metadata::is_file)?;
    let mut record = Vec::new();
    File::open(&record_path).ok()?.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut record).ok()?;
    if others.iter().any(|name| *name != release_draft) || !proves_gone(&record, nonce) {
        return None;
    }
    _ = fs::remove_file(lock.join(release_draft));
    // Only whoever removes this very record may go on to remove the directory.
    fs::remove_file(record_path).ok()
}

pub(in crate::file) fn proves_gone(record: &[u8], nonce: &str) -> bool {
    let well_formed = record.len() <= MAX_RECORD_BYTES
        && record.ends_with(b"\n")
        // Serde would also fill a struct from a list.
        && serde_json::from_slice(record).is_ok_and(|whole: serde_json::Value| whole["identity"].is_object())
        && nonce.len() == 32
        && nonce.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let Ok(Owner { version: 2, pid: pid @ 1.., identity, nonce: recorded, released, .. }) =
        serde_json::from_slice(record)
    else {
        return false;
    };
    well_formed
        && recorded == nonce
        && identity.platform == "linux"
        && platform::process_identity() == Some((identity.boot_id, identity.pid_namespace))
        && (released || platform::process_is_gone(pid))
}
