use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_NORMAL, FILE_ATTRIBUTE_TEMPORARY, FILE_FLAG_BACKUP_SEMANTICS, LockFile,
};

use crate::storage::file::stat::{Pin, Stat};

/// From 1601 to 1970, in Windows' ticks of 100 ns.
const EPOCH_TICKS: i128 = 116_444_736_000_000_000;

pub fn stat_path(path: &Path) -> io::Result<Stat> {
    // Without this flag a directory cannot be opened.
    stat_file(&OpenOptions::new().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?)
}

pub fn stat_file(file: &File) -> io::Result<Stat> {
    let information = winapi_util::file::information(file)?;
    let modified = (i128::from(information.last_write_time().unwrap_or(0)) - EPOCH_TICKS) * 100;
    let id = (information.volume_serial_number(), information.file_index());
    Ok(Stat { id, len: information.file_size(), modified, changed: modified })
}

/// An open file would block peers' renames. NTFS ids carry a sequence number, so they need no pinning.
#[expect(clippy::unnecessary_wraps, reason = "the signature is shared with Unix")]
pub fn pin(_: &File) -> Option<Pin> {
    Some(Box::new(()))
}

pub fn create_directory(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Windows caches all metadata, and the documented way to store a file's is to flush that file.
pub const RENAME_NEEDS_FILE_SYNC: bool = true;

pub fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Windows has no documented directory sync.
#[expect(clippy::unnecessary_wraps, reason = "the signature is shared with Unix")]
pub fn sync_directory(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Another process's open handle makes a rename or an unlink fail for as long as it reads.
pub fn despite_readers(change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    retry_while_shared(change)
}

fn retry_while_shared<T>(call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let give_up_at = Instant::now() + Duration::from_millis(750);
    loop {
        match call() {
            Err(error) if is_shared(&error) && Instant::now() < give_up_at => {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}

fn is_shared(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION.cast_signed())
}

/// A lock file that is being deleted refuses to be created with a permission error, for a moment.
pub fn create_lock_file(path: &Path, marked: bool) -> io::Result<File> {
    let attributes = if marked { FILE_ATTRIBUTE_TEMPORARY } else { FILE_ATTRIBUTE_NORMAL };
    retry_while_shared(|| {
        match OpenOptions::new().read(true).write(true).create_new(true).attributes(attributes).open(path) {
            // A later release's lock directory gives the same error, and must be waited for.
            Err(_) if path.is_dir() => Err(ErrorKind::AlreadyExists.into()),
            outcome => outcome,
        }
    })
}

pub fn create_lock_directory(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

/// A directory cannot be renamed while a file in it is open.
pub const OPEN_FILE_BLOCKS_RENAME: bool = true;

pub fn is_marked(metadata: &Metadata) -> bool {
    metadata.file_attributes() & FILE_ATTRIBUTE_TEMPORARY != 0
}

/// Locks here are mandatory, so this takes one byte far past the stamp, which peers must still read.
#[expect(unsafe_code, reason = "no maintained crate locks a byte range on Windows")]
pub fn try_lock(file: &File) -> io::Result<bool> {
    // SAFETY: the handle is open for the whole call, and no pointer is passed.
    if unsafe { LockFile(file.as_raw_handle(), 0, 1, 1, 0) } != 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    if error.raw_os_error() == Some(ERROR_LOCK_VIOLATION.cast_signed()) { Ok(false) } else { Err(error) }
}

pub fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.seek_write(bytes, 0).map(drop)
}

/// Windows is not asked about processes, so none counts as gone, and callers go by a file's age instead.
pub fn process_is_gone(_: u32) -> bool {
    false
}

/// The `errno` that Node would report, from libuv's `errno.h`.
pub fn node_errno(error: &io::Error) -> i32 {
    match error.kind() {
        ErrorKind::NotFound => -4058,
        ErrorKind::PermissionDenied => -4048,
        ErrorKind::AlreadyExists => -4075,
        ErrorKind::StorageFull => -4055,
        ErrorKind::NotADirectory => -4052,
        _ => -4094,
    }
}
