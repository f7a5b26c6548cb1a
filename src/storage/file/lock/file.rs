//! The file that a holder keeps: taking it, renewing it and giving it up. It is the lock itself in the file
//! form, and the owner's record in the directory form.
//!
//! Ours carry a mark and an OS lock, and the OS lock alone says whether their holder lives.

use std::fs::{self, File, OpenOptions};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::form::LockForm;
use super::os_lock::{self, names};
use super::{candidate, owner_directory, pending_release, stamp};
use crate::Result;
use crate::error::IoContext;
use crate::storage::file::directory::Directory;
use crate::storage::file::platform;
use crate::storage::file::stat::{FileId, Pin};
use crate::time::{self, Millis};

/// A shorter stamp could run out between two renewals.
pub const SHORTEST_STAMP: Millis = 1000.0;

/// What keeps the OS lock.
enum LockKeeper {
    Descriptor(File),
    Mapping { _pin: Pin },
}

/// What the file holds for other ports.
enum Content {
    /// A stamp that is kept `term` ahead.
    Stamp { term: Millis, expiry: Mutex<Millis> },
    /// A stamp that expired as it was written, and binds nobody.
    ExpiredStamp,
    /// The record in this lock directory. It binds whatever the ttl, as later releases' do.
    Owner { lock: PathBuf },
}

pub struct LockFile {
    path: PathBuf,
    id: FileId,
    keeper: LockKeeper,
    content: Content,
}

impl LockFile {
    /// Takes the lock in the store's form. `None` means that someone else's lock is there.
    pub fn create(directory: &Directory, lock: &Path, ttl_seconds: f64) -> Result<Option<Self>> {
        pending_release::retry_all();
        match directory.locks {
            LockForm::File => Self::create_stamped(directory, lock, ttl_seconds),
            LockForm::Directory => candidate::publish(directory, lock, ttl_seconds)?
                .map(|(file, record)| Self::new(file, record, Content::Owner { lock: lock.to_owned() }))
                .transpose(),
        }
    }

    fn new(file: File, path: PathBuf, content: Content) -> Result<Self> {
        Ok(Self { id: os_lock::id_of(&file, &path)?, path, keeper: LockKeeper::Descriptor(file), content })
    }

    fn create_stamped(directory: &Directory, path: &Path, ttl_seconds: f64) -> Result<Option<Self>> {
        let term = (ttl_seconds > 0.0).then(|| (ttl_seconds * 1000.0).max(SHORTEST_STAMP));
        let file = match directory.create_file(path, || platform::create_lock_file(path, term.is_some())) {
            Err(error) if error.is_io(ErrorKind::AlreadyExists) => return Ok(None),
            created => created?,
        };
        let expiry = time::now() + term.unwrap_or(0.0);
        match lock_and_stamp(&file, path, term.is_some(), expiry) {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(error) => {
                if os_lock::id_of(&file, path).is_ok_and(|id| names(path, id)) {
                    _ = fs::remove_file(path);
                }
                return Err(error);
            }
        }
        let content = term.map_or(Content::ExpiredStamp, |term| Content::Stamp { term, expiry: expiry.into() });
        Self::new(file, path.to_owned(), content).map(Some)
    }

    /// Whether it keeps anyone out.
    pub fn binds(&self) -> bool {
        !matches!(self.content, Content::ExpiredStamp)
    }

    pub fn is_lost(&self) -> bool {
        self.binds() && !names(&self.path, self.id)
    }

    /// Keeps the lock without a descriptor, where the file system allows that.
    pub fn spare_descriptor(&mut self) {
        let LockKeeper::Descriptor(file) = &self.keeper else { return };
        if !self.binds() || !platform::pin_keeps_lock(file) {
            return;
        }
        if let Some(pin) = platform::pin(file) {
            self.keeper = LockKeeper::Mapping { _pin: pin };
        }
    }

    /// Restamps once a third of the term has passed, or the clock has been stepped either way.
    pub fn renew(&self) {
        let Content::Stamp { term, expiry } = &self.content else { return };
        let mut expiry = expiry.lock();
        let due = time::now() + term;
        if (due - *expiry).abs() < term / 3.0 {
            return;
        }
        if let Some(()) = self.restamp(due) {
            *expiry = due;
        }
    }

    fn restamp(&self, expiry: Millis) -> Option<()> {
        let write = |file: &File| platform::overwrite(file, stamp::render(expiry).as_bytes()).ok();
        match &self.keeper {
            LockKeeper::Descriptor(file) => write(file),
            LockKeeper::Mapping { .. } => {
                let file = OpenOptions::new().write(true).open(&self.path).ok()?;
                (platform::stat_file(&file).ok()?.id == self.id).then(|| write(&file))?
            }
        }
    }

    /// Frees the key, and says whether the lock had lasted.
    pub fn unlink(&self) -> bool {
        let has_os_lock = match &self.keeper {
            LockKeeper::Descriptor(file) if !self.binds() => platform::try_lock(file).unwrap_or(false),
            _ => true,
        };
        let is_ours = has_os_lock && names(&self.path, self.id);
        if is_ours {
            let removed = platform::despite_readers(|| fs::remove_file(&self.path));
            if let Content::Owner { lock } = &self.content {
                let is_gone = owner_directory::remove_if_empty(lock);
                if !is_gone {
                    pending_release::note_if_left(&self.path);
                }
            } else if removed.is_err() {
                // The holder's work is done, so it is told of no failure. An expired stamp frees the key too.
                self.restamp(0.0);
            }
        }
        is_ours || !self.binds()
    }
}

/// Finishes a lock file that has just been created, and says whether it is still ours.
fn lock_and_stamp(file: &File, path: &Path, binds: bool, expiry: Millis) -> Result<bool> {
    if binds && !os_lock::secure(file, path)? {
        return Ok(false);
    }
    platform::overwrite(file, stamp::render(expiry).as_bytes()).during("write", path)?;
    Ok(true)
}
