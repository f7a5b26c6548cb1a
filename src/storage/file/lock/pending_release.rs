//! Lock directories that this process has finished with and could not remove.
//!
//! Our workers see that nobody has such a record's OS lock, and clear it. A later release sees only a live pid, and
//! would wait until this process exits. So each further lock that this process takes tries the removal again.

use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::{owner_directory, owner_record};

/// The path of each owner's record, whether or not the record itself is still there.
static RECORDS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct PendingRelease {
    pub key_digest: String,
    pub nonce: String,
}

/// Called when a release has left a directory at the lock's path, which may well be the next owner's.
pub fn note_if_left(record: &Path) {
    if is_left(record) {
        RECORDS.lock().push(record.to_owned());
    }
}

pub fn retry_all() {
    let records = RECORDS.lock().clone();
    for record in records {
        if let Some(lock) = record.parent() {
            owner_directory::reclaim(lock);
        }
        if !is_left(&record) {
            RECORDS.lock().retain(|pending| *pending != record);
        }
    }
}

/// Those in one store's directory, sorted.
pub fn pending_releases(directory: &Path) -> Vec<PendingRelease> {
    let describe = |record: &PathBuf| {
        let lock = record.parent().filter(|lock| lock.parent() == Some(directory))?;
        let (key_digest, _) = lock.file_name()?.to_str()?.split_once('.')?;
        let nonce = owner_record::nonce_in(record.file_name()?.to_str()?)?;
        Some(PendingRelease { key_digest: key_digest.to_owned(), nonce: nonce.to_owned() })
    };
    let mut found: Vec<_> = RECORDS.lock().iter().filter_map(describe).collect();
    found.sort();
    found
}

/// Whether the record remains, or its directory does with nothing in it.
fn is_left(record: &Path) -> bool {
    let is_empty = |lock| fs::read_dir(lock).is_ok_and(|mut entries| entries.next().is_none());
    record.try_exists().unwrap_or(true) || record.parent().is_some_and(is_empty)
}
