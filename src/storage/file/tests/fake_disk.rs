//! A `Disk` over a `Medium`, which counts calls, fails a chosen one and records power cuts.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Weak};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::medium::{Change, Medium, Relink};
use crate::storage::file::disk::{Access, Disk, DiskFile};
use crate::storage::file::stat::{Pin, Stat};

/// Every path that ends in this name is the one directory.
pub const DIRECTORY: &str = "store";

pub const DISK_FULL: i32 = if cfg!(windows) { 112 } else { 28 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// One call fails.
    Error,
    /// The process dies, so none of its later calls happens, not even those that would clean up.
    Kill,
    /// From this call on no file can be made, and writes find room for only a part.
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyncOf {
    File,
    Directory,
    Parent,
}

#[derive(Default)]
pub struct State {
    pub medium: Medium,
    pub calls: usize,
    /// With the number of the call that it strikes.
    pub fault: Option<(Fault, usize)>,
    /// Syncs that report success and do nothing, to show that the tests would notice.
    pub ignored: Option<SyncOf>,
    /// While this is set, the power is cut before each sync, and `survivors` collects the outcomes.
    pub cutting: Option<Rng>,
    pub survivors: Vec<Medium>,
    /// The inode of each open file, with a reference that dies when the file is closed.
    open_files: Vec<(usize, Weak<()>)>,
}

impl State {
    pub fn cut_power(&mut self) {
        const OUTCOMES_OF_A_CUT: usize = 3;
        if let Some(rng) = &mut self.cutting {
            self.survivors.extend((0..OUTCOMES_OF_A_CUT).map(|_| self.medium.after_power_cut(rng)));
        }
    }

    pub fn struck(&self) -> Option<Fault> {
        self.fault.filter(|&(_, at)| self.calls > at).map(|(fault, _)| fault)
    }

    fn is_open(&self, inode: usize) -> bool {
        self.open_files.iter().any(|(opened, handle)| *opened == inode && handle.strong_count() > 0)
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.medium.names.get(&name(path)).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }
}

#[derive(Clone)]
pub struct FakeDisk(Arc<Mutex<State>>);

impl FakeDisk {
    pub fn new(medium: Medium) -> Self {
        Self(Arc::new(Mutex::new(State { medium, ..State::default() })))
    }

    /// An empty disk whose clock advances with each change.
    pub fn empty() -> Self {
        let disk = Self::new(Medium::default());
        disk.state().medium.clock_step = 1_000_000;
        disk
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn content(&self, path: &Path) -> Option<Vec<u8>> {
        let state = self.state();
        state.find(path).ok().map(|inode| state.medium.inodes[inode].content.clone())
    }

    /// Writes a file in place, as an editor might.
    pub fn overwrite(&self, path: &Path, bytes: &[u8]) {
        let mut state = self.state();
        let inode = state.find(path).unwrap_or_else(|_| state.medium.create(name(path)));
        state.medium.change(inode, Change::Truncate(0));
        state.medium.change(inode, Change::Write { offset: 0, bytes: bytes.to_vec() });
        state.medium.inodes[inode].sync();
    }

    fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.calls += 1;
        match state.fault {
            Some((Fault::Error, at)) if state.calls == at + 1 => Err(io::Error::other("injected")),
            Some((Fault::Kill, at)) if state.calls > at => Err(io::Error::other("killed")),
            _ => Ok(state),
        }
    }

    fn sync(&self, of: SyncOf, sync: impl FnOnce(&mut Medium)) -> io::Result<()> {
        let mut state = self.call()?;
        state.cut_power();
        if state.ignored != Some(of) {
            sync(&mut state.medium);
        }
        Ok(())
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_str().unwrap().to_owned()
}

impl Disk for FakeDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.call()?;
        let inode = match state.find(path) {
            Ok(_) if access == Access::Create => return Err(ErrorKind::AlreadyExists.into()),
            Err(_) if access == Access::Create && state.medium.directory_exists => {
                if state.struck() == Some(Fault::Full) {
                    return Err(io::Error::from_raw_os_error(DISK_FULL));
                }
                state.medium.create(name(path))
            }
            found => found?,
        };
        let user = state.medium.inodes[inode].users.clone();
        let handle = Arc::new(());
        state.open_files.retain(|(_, earlier)| earlier.strong_count() > 0);
        state.open_files.push((inode, Arc::downgrade(&handle)));
        Ok(Box::new(FakeFile { disk: self.clone(), inode, access, offset: 0, user, _handle: handle }))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let state = self.call()?;
        let is_parent = !path.iter().any(|part| part == DIRECTORY);
        if is_parent || path.ends_with(DIRECTORY) && state.medium.directory_exists {
            return Ok(Stat { id: (0, 0), len: 0, modified: 0, changed: 0 });
        }
        Ok(state.medium.inodes[state.find(path)?].stat())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.call()?;
        let inode = state.find(from)?;
        let replaces_open_file = state.find(to).is_ok_and(|target| state.is_open(target));
        assert!(!replaces_open_file, "{} is still open, so Windows may refuse to replace it", to.display());
        state.medium.relink(Relink { from: Some(name(from)), to: Some((name(to), inode)) });
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.call()?;
        state.find(path)?;
        state.medium.relink(Relink { from: Some(name(path)), to: None });
        Ok(())
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        self.call()?.medium.directory_exists = true;
        Ok(())
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        if path.ends_with(DIRECTORY) {
            self.sync(SyncOf::Directory, Medium::sync_names)
        } else {
            self.sync(SyncOf::Parent, |medium| medium.directory_is_durable = medium.directory_exists)
        }
    }
}

struct FakeFile {
    disk: FakeDisk,
    inode: usize,
    access: Access,
    offset: usize,
    user: Arc<()>,
    _handle: Arc<()>,
}

impl Read for FakeFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = self.disk.call()?;
        let read = state.medium.inodes[self.inode].content.get(self.offset..).unwrap_or_default().read(buffer)?;
        self.offset += read;
        Ok(read)
    }
}

impl Write for FakeFile {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        assert_ne!(self.access, Access::Read);
        let mut state = self.disk.call()?;
        match state.fault {
            Some((Fault::Full, at)) if state.calls == at + 1 && bytes.len() > 1 => {
                bytes = &bytes[..bytes.len() * 2 / 3];
            }
            Some((Fault::Full, at)) if state.calls > at => return Err(io::Error::from_raw_os_error(DISK_FULL)),
            _ => {}
        }
        state.medium.change(self.inode, Change::Write { offset: self.offset, bytes: bytes.to_vec() });
        self.offset += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for FakeFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        drop(self.disk.call()?);
        let SeekFrom::Start(offset) = to else { panic!("the store seeks from the start only") };
        self.offset = offset as usize;
        Ok(offset)
    }
}

impl DiskFile for FakeFile {
    fn stat(&self) -> io::Result<Stat> {
        Ok(self.disk.call()?.medium.inodes[self.inode].stat())
    }

    fn truncate(&mut self, len: u64) -> io::Result<()> {
        assert_ne!(self.access, Access::Read);
        self.disk.call()?.medium.change(self.inode, Change::Truncate(len as usize));
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.disk.sync(SyncOf::File, |medium| medium.inodes[self.inode].sync())
    }

    fn mark_written(&mut self) -> io::Result<()> {
        self.disk.call()?.medium.touch(self.inode);
        Ok(())
    }

    fn pin(&self) -> Option<Pin> {
        Some(Box::new(self.user.clone()))
    }
}
