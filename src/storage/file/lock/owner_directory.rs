//! Judging and clearing a lock in the directory form: a directory holding `owner-<nonce>.json`.
//!
//! Time never frees one. Our records carry the mark, so their OS lock decides. A later release's takes proof
//! that the owner released it or died, on this very host.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::os_lock;
use super::owner_record::{self, OwnerRecord};
use super::state::LockState;
use crate::storage::file::platform;

struct Owner {
    record: File,
    path: PathBuf,
    nonce: String,
    is_ours: bool,
}

pub fn state_of(lock: &Path) -> LockState {
    match inspect(lock) {
        // An owner renames its directory into place with the record inside, so an empty one has no owner.
        Ok(None) => LockState::Stale(None),
        Ok(Some(owner)) => match judge(owner) {
            LockState::Stale(_) => LockState::Stale(None),
            state => state,
        },
        // It was released while we looked, and a lock file may have followed it.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => LockState::Free,
        Err(_) => LockState::Unproven,
    }
}

/// Removes the directory if its protocol allows, and says whether it did.
pub fn reclaim(lock: &Path) -> bool {
    let Ok(found) = inspect(lock) else { return false };
    if let Some(owner) = found {
        let (record, release_draft) = (owner.path.clone(), lock.join(release_draft_name(&owner.nonce)));
        let LockState::Stale(_locked) = judge(owner) else { return false };
        _ = fs::remove_file(release_draft);
        // Several waiters may have read this record, and a new owner may follow the first of them. So only
        // the one that removes the record goes on to remove the directory.
        let removed = fs::remove_file(record);
        if removed.is_err() {
            return false;
        }
    }
    remove_if_empty(lock)
}

/// Says whether the directory is gone. One that is not empty belongs to the next owner.
pub fn remove_if_empty(lock: &Path) -> bool {
    fs::remove_dir(lock).map_or_else(|error| error.kind() == ErrorKind::NotFound, |()| true)
}

/// Whether the directory has an owner that is not one of our workers.
pub fn is_of_later_release(lock: &Path) -> bool {
    matches!(inspect(lock), Ok(Some(Owner { is_ours: false, .. })))
}

fn release_draft_name(nonce: &str) -> String {
    format!("owner-{nonce}.release.tmp")
}

/// Fails unless the directory is empty or holds one owner's files and nothing else.
fn inspect(lock: &Path) -> io::Result<Option<Owner>> {
    let names = fs::read_dir(lock)?.take(3).map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    let Some((name, others)) = names.split_first() else { return Ok(None) };
    let nonce = owner_record::nonce_in(name).ok_or(ErrorKind::InvalidData)?;
    let path = lock.join(name);
    let entry = fs::symlink_metadata(&path)?;
    if !entry.is_file() || others.iter().any(|other| *other != release_draft_name(nonce)) {
        return Err(ErrorKind::InvalidData.into());
    }
    Ok(Some(Owner { record: File::open(&path)?, path, nonce: nonce.to_owned(), is_ours: platform::is_marked(&entry) }))
}

fn judge(Owner { record, path, nonce, is_ours }: Owner) -> LockState {
    if is_ours {
        return os_lock::judge(record, &path).unwrap_or(LockState::Unproven);
    }
    let mut content = Vec::new();
    let read = record.take(owner_record::MAX_BYTES as u64 + 1).read_to_end(&mut content);
    match read.ok().and_then(|_| OwnerRecord::parse_local(&content, &nonce)) {
        Some(owner) if owner.is_gone() => LockState::Stale(None),
        Some(_) => LockState::Held,
        None => LockState::Unproven,
    }
}
