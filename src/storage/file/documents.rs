//! Reading and replacing document files, through the cache.

use std::io::ErrorKind;
use std::path::Path;

use super::cache::{self, Cached};
use super::directory::{Directory, LockCheck, Output, PostCommit};
use super::disk::Access;
use super::envelope::Envelope;
use super::key_files::KeyFiles;
use super::stat::{Pin, Stat};
use crate::error::IoContext;
use crate::rules::Kind;
use crate::{Result, json, time};

/// Room for the punctuation round a value of the largest size.
const ENVELOPE_BYTES: usize = 1 << 10;

/// A document as the disk has it now, held exclusively within this process.
pub struct Opened<'a> {
    directory: &'a Directory,
    files: &'a KeyFiles,
    pub envelope: Envelope,
    pub exists: bool,
    source: Option<Stat>,
    pin: Option<Pin>,
    /// A file that a peer has replaced since we cached it. Ours may be the last hold on it.
    outdated: Option<Pin>,
}

impl Opened<'_> {
    pub fn save(&mut self, check_locks: LockCheck, post_commit: &mut PostCommit) -> Result<()> {
        let bytes = self.envelope.document.text_bytes();
        json::check_size(bytes + self.files.key_json.len())?;
        let content = |out: &mut Output| self.envelope.write(&self.files.key_json, out);
        let file = self.directory.replace(&self.files.document, bytes, content, check_locks, post_commit)?;
        post_commit
            .replaced
            .extend(std::mem::replace(&mut self.pin, file.pin()).into_iter().chain(self.outdated.take()));
        self.source = file.stat().ok().filter(|stat| !is_coarse(stat));
        self.exists = true;
        Ok(())
    }

    /// The copy in memory no longer matches the disk, so the next use reads the file.
    pub fn distrust(&mut self) {
        self.source = None;
    }
}

impl Directory {
    /// Runs `work` on the current document; an absent or expired one is empty. `work` must save what it
    /// changes or fail, and a failure drops the cached copy.
    pub fn with_document<T>(
        &self,
        files: &KeyFiles,
        kind: Kind,
        work: impl FnOnce(&mut Opened) -> Result<T>,
    ) -> Result<T> {
        let load = |cached: &mut _| self.load(files, kind, cached).map_err(|error| files.blame(&files.document, error));
        self.with_entry(files, load, work)
    }

    /// Replaces the document without reading it, so this is also the way past a damaged one.
    pub fn put(
        &self,
        files: &KeyFiles,
        envelope: Envelope,
        check_locks: LockCheck,
        post_commit: &mut PostCommit,
    ) -> Result<()> {
        let load = |_: &mut _| Ok((Cached { envelope, source: None, pin: None }, false));
        self.with_entry(files, load, |opened| opened.save(check_locks, post_commit))
    }

    pub fn forget(&self, files: &KeyFiles, post_commit: &mut PostCommit) -> Result<()> {
        // The document goes last: it holds the key, which a log does not.
        self.remove(&files.log_index(), post_commit)?;
        self.remove_log(files, post_commit)?;
        cache::with_entry(&files.document, |entry| {
            post_commit.replaced.extend(entry.take().and_then(|cached| cached.pin));
            self.remove(&files.document, post_commit)
        })
    }

    /// Empties the document first, or a crash would bring back whatever messages the log was hiding there.
    fn remove_log(&self, files: &KeyFiles, post_commit: &mut PostCommit) -> Result<()> {
        let log = files.log();
        if self.disk.stat(&log).if_present("stat", &log)?.is_none() {
            return Ok(());
        }
        match self.put(files, Envelope::empty(Kind::Thread), &|| Ok(()), post_commit) {
            // Forgetting is how a full disk gets room again.
            Err(error) if error.is_io(ErrorKind::StorageFull) || error.is_io(ErrorKind::QuotaExceeded) => {}
            emptied => emptied.and_then(|()| self.sync_renames(post_commit))?,
        }
        self.remove(&log, post_commit)?;
        self.sync_renames(post_commit)
    }

    fn with_entry<T>(
        &self,
        files: &KeyFiles,
        load: impl FnOnce(&mut Option<Cached>) -> Result<(Cached, bool)>,
        work: impl FnOnce(&mut Opened) -> Result<T>,
    ) -> Result<T> {
        cache::with_entry(&files.document, |entry| {
            let mut cached = entry.take();
            let (Cached { envelope, source, pin }, exists) = load(&mut cached)?;
            let outdated = cached.and_then(|unused| unused.pin);
            let mut opened = Opened { directory: self, files, envelope, exists, source, pin, outdated };
            let outcome = work(&mut opened)?;
            let Opened { envelope, source, pin, .. } = opened;
            *entry = pin.is_some().then_some(Cached { envelope, source, pin });
            Ok(outcome)
        })
    }

    fn load(&self, files: &KeyFiles, kind: Kind, cached: &mut Option<Cached>) -> Result<(Cached, bool)> {
        let path = &files.document;
        let is_current =
            |cached: &mut Cached| cached.envelope.document.kind() == kind && self.is_unchanged(path, cached.source);
        let current = match cached.take_if(is_current) {
            Some(current) => Some(current),
            None => self.read(files, kind, cached)?,
        };
        Ok(match current.filter(|current| !current.envelope.is_expired(time::now())) {
            Some(current) => (current, true),
            None => (Cached { envelope: Envelope::empty(kind), source: None, pin: None }, false),
        })
    }

    fn is_unchanged(&self, path: &Path, source: Option<Stat>) -> bool {
        source.is_some_and(|source| self.disk.stat(path).is_ok_and(|stat| stat == source))
    }

    fn read(&self, files: &KeyFiles, kind: Kind, cached: &mut Option<Cached>) -> Result<Option<Cached>> {
        let path = &files.document;
        let Some(mut file) = self.disk.open(path, Access::Read).if_present("open", path)? else { return Ok(None) };
        let stat = file.stat().during("fstat", path)?;
        json::check_size((stat.len as usize).saturating_sub(ENVELOPE_BYTES))?;
        let source = is_settled(&stat).then_some(stat);
        let bytes = file.read_range(0, stat.len).during("read", path)?;
        // A file that has only just changed is read at each use. Comparing its bytes costs far less than parsing them.
        let is_the_same = |Cached { envelope, .. }: &mut Cached| {
            envelope.document.kind() == kind && json::writes_exactly(&bytes, |out| envelope.write(&files.key_json, out))
        };
        let envelope = match cached.take_if(is_the_same) {
            Some(same) => same.envelope,
            None => Envelope::parse(&bytes, kind)?,
        };
        Ok(Some(Cached { envelope, source, pin: file.pin() }))
    }
}

/// Whether the file system keeps whole seconds only.
fn is_coarse(stat: &Stat) -> bool {
    stat.modified % 1_000_000_000 == 0
}

/// Timestamps advance in ticks, so a file changed in this tick can change again in place and look the same.
fn is_settled(stat: &Stat) -> bool {
    let tick_millis = if is_coarse(stat) { 2000.0 } else { 20.0 };
    (time::now() - stat.changed as f64 / 1e6).abs() > tick_millis
}
