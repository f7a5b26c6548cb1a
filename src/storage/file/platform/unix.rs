use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt as _, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use fs2::FileExt;
use nix::errno::Errno;
use nix::unistd::Pid;

use crate::storage::file::stat::{Pin, Stat};

/// Mode bits that no other port's lock file has, whatever the umask. Linux marks with the sticky bit;
/// elsewhere `open` drops that bit, so the mark is an owner who may not write.
const MARK_MASK: u32 = if cfg!(target_os = "linux") { 0o1000 } else { 0o200 };
const MARKED_MODE: u32 = 0o666 ^ MARK_MASK;

pub fn stat_path(path: &Path) -> io::Result<Stat> {
    fs::metadata(path).map(|metadata| stat(&metadata))
}

pub fn stat_file(file: &File) -> io::Result<Stat> {
    file.metadata().map(|metadata| stat(&metadata))
}

fn stat(metadata: &Metadata) -> Stat {
    let nanos = |seconds: i64, nanos: i64| i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
    Stat {
        id: (metadata.dev(), metadata.ino()),
        len: metadata.len(),
        modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
        changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
    }
}

/// A mapping holds the inode as an open file would, without using a descriptor. It is never read.
pub fn pin(file: &File) -> Option<Pin> {
    Some(Box::new(memmap2::MmapOptions::new().len(1).map_raw_read_only(file).ok()?))
}

pub fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o770).create(path)
}

/// A sync of the directory makes a rename durable.
pub const RENAME_NEEDS_FILE_SYNC: bool = false;

pub fn sync_file(file: &File) -> io::Result<()> {
    or_plain_fsync(file, file.sync_data())
}

pub fn sync_directory(path: &Path) -> io::Result<()> {
    let directory = File::open(path)?;
    or_plain_fsync(&directory, directory.sync_all())
}

/// On Apple's systems Rust's syncs are `F_FULLFSYNC`, which some file systems, such as network shares,
/// lack. They get `fsync`. Any other failure stands, because a second sync can succeed after data is lost.
fn or_plain_fsync(file: &File, synced: io::Result<()>) -> io::Result<()> {
    let errno = synced.as_ref().err().and_then(io::Error::raw_os_error).map(Errno::from_raw);
    let unsupported = [Errno::ENOTSUP, Errno::EOPNOTSUPP, Errno::ENOTTY, Errno::EINVAL];
    if cfg!(target_vendor = "apple") && errno.is_some_and(|errno| unsupported.contains(&errno)) {
        return nix::unistd::fsync(file).map_err(io::Error::from);
    }
    synced
}

/// An open file never blocks a rename or an unlink here.
pub fn despite_readers(change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    change()
}

pub fn create_lock_file(path: &Path, marked: bool) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(if marked { MARKED_MODE } else { 0o666 }).open(path)
}

/// Whoever may write the store's directory must be able to reclaim the lock, whatever our umask, so the lock takes
/// that directory's mode. A sticky directory is meant to keep its users from each other's files, so its mode is not
/// passed on.
pub fn create_lock_directory(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    let store = path.parent().and_then(|parent| fs::metadata(parent).ok());
    if let Some(store) = store.filter(|store| store.mode() & 0o1000 == 0) {
        // Mounts that give every file one mode refuse this, and do not need it.
        _ = fs::set_permissions(path, Permissions::from_mode(store.mode() & 0o2777 | 0o700));
    }
    Ok(())
}

pub const OPEN_FILE_BLOCKS_RENAME: bool = false;

pub fn is_marked(metadata: &Metadata) -> bool {
    metadata.mode() & MARK_MASK == MARKED_MODE & MARK_MASK
}

/// Takes the OS lock, or says that someone else has it.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock_exclusive() {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        other => other.map(|()| true),
    }
}

pub fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, 0)
}

pub fn process_is_gone(pid: u32) -> bool {
    i32::try_from(pid).is_ok_and(|pid| pid > 0 && nix::sys::signal::kill(Pid::from_raw(pid), None) == Err(Errno::ESRCH))
}

/// The `errno` that Node would report.
pub fn node_errno(error: &io::Error) -> i32 {
    let otherwise = if error.kind() == io::ErrorKind::OutOfMemory { Errno::ENOMEM } else { Errno::EIO };
    -error.raw_os_error().unwrap_or(otherwise as i32)
}
