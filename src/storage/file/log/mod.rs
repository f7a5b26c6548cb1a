//! A thread kept as `<digest>.jsonl`, one entry to a line. Bytes after the last line feed are a torn
//! write and do not exist; a finished line that is not an entry is damage.

pub(super) mod direct;
mod index;
mod lines;

use std::io::{self, Read, SeekFrom, Write};
use std::path::PathBuf;

use super::directory::{self, Directory, LockCheck, PostCommit};
use super::disk::{Access, DiskFile};
use super::key_files::KeyFiles;
use super::stat::Stat;
use crate::error::IoContext;
use crate::rules::Answer;
use crate::rules::thread::{Outline, Page, Transcript, parse_entry};
use crate::{Result, json};
use lines::LineReader;

pub struct Log<'a> {
    directory: &'a Directory,
    files: &'a KeyFiles,
    path: PathBuf,
    file: Box<dyn DiskFile>,
    stat: Stat,
    /// Where the finished lines end.
    end: u64,
    /// Whether `count` found an index of exactly this log, which we write only once its name is durable.
    indexed: bool,
}

impl<'a> Log<'a> {
    pub fn open(directory: &'a Directory, files: &'a KeyFiles, access: Access) -> Result<Option<Self>> {
        let path = files.log();
        let Some(mut file) = directory.disk.open(&path, access).if_present("open", &path)? else { return Ok(None) };
        let stat = file.stat().during("fstat", &path)?;
        let end = lines::after_nth_break_before(file.as_mut(), stat.len, 1).during("read", &path)?;
        Ok(Some(Self { directory, files, path, file, stat, end, indexed: false }))
    }

    pub fn count(&mut self) -> Result<u64> {
        if let Some(count) = self.indexed_count() {
            return Ok(count);
        }
        // Someone else wrote last, so a blank or damaged line may be among these.
        let mut count = 0;
        self.each_entry(0, usize::MAX, |_, _| count += 1)?;
        Ok(count)
    }

    fn indexed_count(&mut self) -> Option<u64> {
        let count = index::read(self.directory.disk.as_ref(), &self.files.log_index(), &self.stat);
        self.indexed = count.is_some();
        count
    }

    /// An empty continuation of the log, for the rules to add to.
    pub fn continuation(&mut self) -> Result<Transcript> {
        let (count, mut last_entry) = (self.count()?, None);
        let start = self.line_start(self.end, 2)?;
        self.each_entry(start, 1, |entry, _| last_entry = Some(entry.to_owned()))?;
        Ok(Transcript::following(count, last_entry.as_deref()))
    }

    pub fn read(&mut self, page: &Page) -> Result<Answer> {
        let mut start = page.after.map_or(Ok(0), |position| self.first_after(position))?;
        if let Some(last) = page.last {
            start = start.max(self.line_start(self.end, last.saturating_add(1))?);
        }
        let mut pages = page.start_answer();
        self.each_entry(start, page.limit.unwrap_or(usize::MAX), |entry, _| pages.push(entry))?;
        Ok(pages.finish())
    }

    /// Makes the log's name durable, unless the index shows that it is. The log's maker may have died before
    /// syncing the directory, or be a port that never does.
    pub fn secure_name(&self) -> Result<()> {
        if self.indexed { Ok(()) } else { self.directory.sync_names() }
    }

    /// Adds a continuation's entries. A failure takes them out again.
    pub fn append(&mut self, continuation: &Transcript, check_locks: LockCheck) -> Result<()> {
        check_locks()?;
        if self.end < self.stat.len {
            self.trim()?;
        }
        self.file.seek(SeekFrom::Start(self.end)).during("lseek", &self.path)?;
        let bytes = continuation.entries().map(|entry| entry.len() + 1).sum();
        directory::write(self.file.as_mut(), bytes, |out| write_entries(continuation, out))
            .during("write", &self.path)
            .and_then(|()| self.directory.sync_file(self.file.as_mut(), &self.path))
            .inspect_err(|_| _ = self.trim())?;
        note_count(self.directory, self.files, self.file.as_ref(), continuation.len());
        Ok(())
    }

    /// Replaces the log with the lines that a continuation has not removed, and then its own. Readers take no lock,
    /// so if the file were cut in place one of them could see the start of the old thread and the end of the new.
    pub fn rewrite(
        mut self,
        continuation: &Transcript,
        check_locks: LockCheck,
        post_commit: &mut PostCommit,
    ) -> Result<()> {
        let kept_bytes = self.line_start(self.end, continuation.removed() as usize + 1)?;
        self.file.seek(SeekFrom::Start(0)).during("lseek", &self.path)?;
        // The closure owns the old file, and so closes it before the rename.
        let mut kept = self.file.take(kept_bytes);
        let file = self.directory.replace(
            &self.path,
            kept_bytes as usize,
            move |out| io::copy(&mut kept, out).and_then(|_| write_entries(continuation, out)),
            check_locks,
            post_commit,
        )?;
        // A valid count says that the log's name is durable, so the name is synced first.
        self.directory.sync_renames(post_commit)?;
        note_count(self.directory, self.files, file.as_ref(), continuation.len());
        Ok(())
    }

    /// Synced at once: otherwise a power cut could mix what is cut off with the next append.
    fn trim(&mut self) -> Result<()> {
        self.file.truncate(self.end).during("ftruncate", &self.path)?;
        self.directory.sync_file(self.file.as_mut(), &self.path)
    }

    /// The offset of the first line whose position is above `position`, by bisection.
    fn first_after(&mut self, position: u64) -> Result<u64> {
        let (mut low, mut high) = (0, self.end);
        while low < high {
            let start = self.line_start(low.midpoint(high), 1)?;
            let mut is_after = true;
            let next = self.each_entry(start, 1, |_, outline| is_after = outline.position > position)?;
            if is_after { high = start } else { low = next }
        }
        Ok(low)
    }

    fn line_start(&mut self, before: u64, nth: usize) -> Result<u64> {
        lines::after_nth_break_before(self.file.as_mut(), before, nth).during("read", &self.path)
    }

    /// Visits up to `limit` entries from `start`, and returns where it stopped.
    fn each_entry(&mut self, start: u64, limit: usize, mut visit: impl FnMut(&str, &Outline)) -> Result<u64> {
        self.each_line(start, limit, |line| parse_entry(line).map(|(entry, outline)| visit(entry, &outline)))
    }

    /// As `each_entry`. A line that `visit` refuses is damage, and is named by its number.
    fn each_line(&mut self, start: u64, limit: usize, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
        let mut lines = LineReader::new(self.file.as_mut(), start, self.end, limit).during("lseek", &self.path)?;
        for _ in 0..limit {
            let offset = lines.offset;
            let Some(line) = lines.next().during("read", &self.path)? else { break };
            if let Err(error) = visit(line) {
                let number = lines::count(self.file.as_mut(), offset).during("read", &self.path)? + 1;
                return Err(self.files.blame(&self.path, error.within(format_args!("line {number}"))));
            }
        }
        Ok(lines.offset)
    }
}

pub fn write_entries(transcript: &Transcript, out: &mut impl Write) -> io::Result<()> {
    transcript.entries().try_for_each(|entry| match memchr::memchr(b'\n', entry.as_bytes()) {
        None => writeln!(out, "{entry}"),
        Some(_) => writeln!(out, "{}", json::compact(entry)),
    })
}

pub fn note_count(directory: &Directory, files: &KeyFiles, log: &dyn DiskFile, count: u64) {
    if let Ok(stat) = log.stat() {
        index::write(directory.disk.as_ref(), &files.log_index(), &stat, count);
    }
}
