//! Atomic, durable changes to the files of one directory.

use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Access, Disk, DiskFile};
use super::lock::LockForm;
use super::stat::Pin;
use super::{platform, sweep};
use crate::Result;
use crate::error::IoContext;

const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// Asked just before a write becomes visible; fails if the writer has lost its lock.
pub type LockCheck<'a> = &'a dyn Fn() -> Result<()>;

pub type Output<'a> = BufWriter<&'a mut dyn DiskFile>;

/// What a change leaves for after the key is unlocked.
#[derive(Default)]
pub struct PostCommit {
    /// A name changed, so the directory needs a sync before anyone is acknowledged.
    pub renamed: bool,
    /// The cache's pins on replaced files. Dropping the last pin frees the file's blocks, which can take as
    /// long as the write did, so it waits until the caller has been answered.
    pub replaced: Vec<Pin>,
}

pub struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    pub sync: bool,
    pub locks: LockForm,
}

impl Directory {
    /// Makes the directory and any missing parents.
    pub fn create(&self) -> Result<()> {
        let missing: Vec<_> = self.path.ancestors().take_while(|path| self.disk.stat(path).is_err()).collect();
        self.disk.create_directory(&self.path).during("mkdir", &self.path)?;
        missing.iter().filter_map(|created| created.parent()).try_for_each(|parent| self.sync_directory(parent))
    }

    /// Makes a file, first restoring the directory if someone has removed it.
    pub fn create_file<T>(&self, path: &Path, create: impl Fn() -> io::Result<T>) -> Result<T> {
        match create() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.create().and_then(|()| create().during("open", path))
            }
            outcome => outcome.during("open", path),
        }
    }

    /// Replaces `target` with about `bytes` of content. A failure before the rename leaves it as it was,
    /// and leaves no draft. The caller must have closed `target` by the time `content` returns, because some file
    /// systems on Windows cannot replace an open file.
    pub fn replace(
        &self,
        target: &Path,
        bytes: usize,
        content: impl FnOnce(&mut Output) -> io::Result<()>,
        check_locks: LockCheck,
        post_commit: &mut PostCommit,
    ) -> Result<Box<dyn DiskFile>> {
        let draft = sweep::draft_path(target);
        let mut file = self.create_file(&draft, || self.disk.open(&draft, Access::Create))?;
        let publish = |file: &mut dyn DiskFile| {
            write(file, bytes, content).during("write", &draft)?;
            // Mounts that give every file one owner refuse this. The file's id still tells it from the last.
            _ = file.mark_written();
            self.sync_file(file, &draft)?;
            check_locks()?;
            self.disk.rename(&draft, target).during("rename", &draft)
        };
        let published = publish(file.as_mut());
        if let Err(error) = published {
            _ = self.disk.remove(&draft);
            return Err(error);
        }
        post_commit.renamed = true;
        if platform::RENAME_NEEDS_FILE_SYNC {
            self.sync_file(file.as_mut(), target)?;
        }
        Ok(file)
    }

    pub fn remove(&self, path: &Path, post_commit: &mut PostCommit) -> Result<()> {
        self.disk.remove(path).if_present("unlink", path)?;
        // Whoever removed a missing file may not have synced yet, so the directory is synced either way.
        post_commit.renamed = true;
        Ok(())
    }

    pub fn sync_file(&self, file: &mut dyn DiskFile, path: &Path) -> Result<()> {
        if self.sync { file.sync().during("fdatasync", path) } else { Ok(()) }
    }

    /// Makes the renames so far durable.
    pub fn sync_renames(&self, post_commit: &mut PostCommit) -> Result<()> {
        let renamed = std::mem::take(&mut post_commit.renamed);
        if renamed { self.sync_names() } else { Ok(()) }
    }

    /// Makes every name durable, those too that another writer has changed and not synced.
    pub fn sync_names(&self) -> Result<()> {
        self.sync_directory(&self.path)
    }

    fn sync_directory(&self, path: &Path) -> Result<()> {
        if !self.sync {
            return Ok(());
        }
        match self.disk.sync_directory(path) {
            // Some shared folders and network file systems have no directory sync.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
            outcome => outcome.if_present("fsync", path).map(drop),
        }
    }
}

/// Writes about `bytes` of content in few calls.
pub fn write(
    file: &mut dyn DiskFile,
    bytes: usize,
    content: impl FnOnce(&mut Output) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity((bytes + 1024).min(WRITE_BUFFER_BYTES), file);
    let written = content(&mut out).and_then(|()| io::Write::flush(&mut out));
    // Dropping the buffer would try a failed write again, unchecked.
    _ = out.into_parts();
    written
}
