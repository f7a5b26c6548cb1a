//! Parsed documents, shared by every store in the process and checked against the disk on each use.

use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;

use super::disk::{Pin, Stat};
use super::envelope::Envelope;

const DEFAULT_MAX_BYTES: usize = 64 << 20;

/// Each entry holds a mapping, and Linux allows a process 65,530 of those.
const MAX_ENTRIES: usize = 4096;

const BYTES_PER_ENTRY: usize = 512;

pub struct Cached {
    pub envelope: Envelope,
    /// The file that `envelope` was read from; `None` if a later change could go unnoticed.
    pub source: Option<Stat>,
    /// While this lives, no other file can take the source's id.
    pub pin: Option<Pin>,
}

type Slot = Arc<Mutex<Option<Cached>>>;

struct Cache {
    slots: LruCache<OsString, (Slot, usize)>,
    bytes: usize,
    max_bytes: usize,
}

static CACHE: LazyLock<Mutex<Cache>> =
    LazyLock::new(|| Mutex::new(Cache { slots: LruCache::unbounded(), bytes: 0, max_bytes: DEFAULT_MAX_BYTES }));

impl Cache {
    /// Returns what it evicts, to be freed after the cache is unlocked.
    fn shrink(&mut self) -> Vec<Slot> {
        let mut evicted = Vec::new();
        while self.bytes > self.max_bytes || self.slots.len() > MAX_ENTRIES {
            let Some((_, (slot, bytes))) = self.slots.pop_lru() else { break };
            self.bytes -= bytes;
            evicted.push(slot);
        }
        evicted
    }

    fn remove(&mut self, path: &std::ffi::OsStr) -> Option<Slot> {
        let (slot, bytes) = self.slots.pop(path)?;
        self.bytes -= bytes;
        Some(slot)
    }
}

/// Gives `work` sole use of the entry for `path`.
pub fn with_entry<T>(path: &Path, work: impl FnOnce(&mut Option<Cached>) -> T) -> T {
    let path = path.as_os_str();
    let slot = CACHE.lock().slots.get_or_insert_ref(path, Default::default).0.clone();
    let mut entry = slot.lock();
    let outcome = work(&mut entry);
    let bytes = entry.as_ref().map(|cached| cached.envelope.document.memory_bytes() + BYTES_PER_ENTRY);

    let mut cache = CACHE.lock();
    cache.remove(path);
    if let Some(bytes) = bytes.filter(|&bytes| bytes <= cache.max_bytes) {
        cache.slots.put(path.to_owned(), (slot.clone(), bytes));
        cache.bytes += bytes;
    }
    let evicted = cache.shrink();
    drop((cache, entry, evicted));
    outcome
}

pub fn set_max_bytes(max_bytes: usize) {
    let mut cache = CACHE.lock();
    cache.max_bytes = max_bytes;
    cache.shrink();
}

pub fn forget_directory(directory: &Path) {
    let mut cache = CACHE.lock();
    let inside = |path: &&OsString| Path::new(path).parent() == Some(directory);
    for path in cache.slots.iter().map(|(path, _)| path).filter(inside).cloned().collect::<Vec<_>>() {
        cache.remove(&path);
    }
}
