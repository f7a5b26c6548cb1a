//! Runs rules on what is on disk. Locking is the caller's business.

use std::borrow::Cow;
use std::slice;

use super::directory::{Directory, LockCheck, PostCommit};
use super::disk::Access;
use super::documents::Opened;
use super::key_files::KeyFiles;
use super::log::{self, Log};
use crate::error::IoContext;
use crate::rules::thread::{self, Transcript};
use crate::rules::{Answer, Answers, Document, Kind, Operation, Request};
use crate::{Result, time};

pub struct RuleRunner {
    pub directory: Directory,
    /// Whether a thread that has no log gets one at its next edit.
    pub starts_logs: bool,
}

impl RuleRunner {
    /// See `Store::identity`.
    pub fn identity(&self) -> Cow<'_, str> {
        self.directory.path.to_string_lossy()
    }

    pub fn has_log(&self, files: &KeyFiles) -> Result<bool> {
        let path = files.log();
        Ok(self.directory.disk.stat(&path).if_present("stat", &path)?.is_some())
    }

    pub fn read(&self, files: &KeyFiles, request: &Request) -> Result<Answer> {
        let from_document = || {
            self.directory.with_document(files, request.operation.kind(), |opened| {
                Ok(apply_all(files, slice::from_ref(request), &mut opened.envelope.document).0.remove(0))
            })?
        };
        let Operation::Thread(operation) = &request.operation else { return from_document() };
        if let Some(answer) = self.read_log(files, operation)? {
            return Ok(answer);
        }
        // A conversion may have emptied the document since we looked for a log.
        let answer = from_document();
        self.read_log(files, operation)?.map_or(answer, Ok)
    }

    fn read_log(&self, files: &KeyFiles, operation: &thread::Operation) -> Result<Option<Answer>> {
        let Some(mut log) = Log::open(&self.directory, files, Access::Read)? else { return Ok(None) };
        match operation {
            thread::Operation::Messages(page) => log.read(page).map(Some),
            _ => log.count().map(|count| Some(Answer::json(count))),
        }
    }

    /// Applies edits of one kind in order, with one write. If that fails, they all do.
    pub fn edit(
        &self,
        files: &KeyFiles,
        batch: &[Request],
        check_locks: LockCheck,
        post_commit: &mut PostCommit,
    ) -> Result<Answers> {
        let kind = batch[0].operation.kind();
        self.directory.with_document(files, kind, |opened| {
            if kind == Kind::Thread {
                if let Some(log) = Log::open(&self.directory, files, Access::Update)? {
                    return self.edit_log(files, log, opened, batch, check_locks, post_commit);
                }
                if self.starts_logs {
                    return self.start_log(files, opened, batch, check_locks, post_commit);
                }
            }
            let (answers, last_writer) = apply_all(files, batch, &mut opened.envelope.document);
            if let Some(writer) = last_writer {
                opened.envelope.expires_at = time::expiry(time::now(), writer.ttl_seconds);
                opened.save(check_locks, post_commit)?;
            }
            Ok(answers)
        })
    }

    fn edit_log(
        &self,
        files: &KeyFiles,
        mut log: Log,
        beside: &mut Opened,
        batch: &[Request],
        check_locks: LockCheck,
        post_commit: &mut PostCommit,
    ) -> Result<Answers> {
        // Reading fails on a damaged log. A batch that starts over needs none of it, so it still works.
        let continuation = if batch[0].starts_thread_over() { Transcript::default() } else { log.continuation()? };
        let mut continuation = Document::Thread(continuation);
        let (answers, last_writer) = apply_all(files, batch, &mut continuation);
        if last_writer.is_none() {
            return Ok(answers);
        }
        log.secure_name()?;
        let clears = transcript(&mut continuation).has_started_over();
        let truncates = transcript(&mut continuation).removed() > 0;

        let hidden = transcript(&mut beside.envelope.document);
        hidden.drop_open_step_note();
        if (clears || truncates) && hidden.len() > 0 {
            hidden.clear();
        }
        let has_changed = beside.envelope.document.take_changed();
        if has_changed || !beside.exists {
            beside.save(check_locks, post_commit)?;
            self.directory.sync_renames(post_commit)?;
        }
        let continuation = transcript(&mut continuation);
        if clears {
            // Closed first, because the file is about to be replaced.
            drop(log);
            self.write_log(files, continuation, check_locks, post_commit)?;
        } else if truncates {
            log.rewrite(continuation, check_locks, post_commit)?;
        } else {
            log.append(continuation, check_locks)?;
        }
        Ok(answers)
    }

    /// The log's rename is the commit: before it the document is the thread, and after it the log is.
    fn start_log(
        &self,
        files: &KeyFiles,
        opened: &mut Opened,
        batch: &[Request],
        check_locks: LockCheck,
        post_commit: &mut PostCommit,
    ) -> Result<Answers> {
        if !opened.exists {
            opened.save(check_locks, post_commit)?;
        }
        // The log must not outlast the document that holds its key, whose writer may not have synced yet.
        self.directory.sync_names()?;
        post_commit.renamed = false;
        let had_messages = transcript(&mut opened.envelope.document).len() > 0;
        let (answers, last_writer) = apply_all(files, batch, &mut opened.envelope.document);
        if last_writer.is_none() {
            return Ok(answers);
        }
        let whole = transcript(&mut opened.envelope.document);
        self.write_log(files, whole, check_locks, post_commit)?;
        whole.clear();
        opened.envelope.document.take_changed();
        if had_messages {
            let emptied = opened.save(check_locks, post_commit).and_then(|()| self.directory.sync_renames(post_commit));
            // The edit is committed, and a caller that was told of a failure would repeat it. The log hides
            // whatever the document still holds, so a failure here only invalidates the cached copy.
            if emptied.is_err() {
                opened.distrust();
            }
        }
        Ok(answers)
    }

    pub(super) fn write_log(
        &self,
        files: &KeyFiles,
        whole: &Transcript,
        check_locks: LockCheck,
        post_commit: &mut PostCommit,
    ) -> Result<()> {
        let bytes = whole.entries().map(str::len).sum();
        let file = self.directory.replace(
            &files.log(),
            bytes,
            |out| log::write_entries(whole, out),
            check_locks,
            post_commit,
        )?;
        // An append that finds a valid count takes the log's name to be durable, and syncs only its content.
        // So the name is synced before the count is written.
        self.directory.sync_renames(post_commit)?;
        log::note_count(&self.directory, files, file.as_ref(), whole.len());
        Ok(())
    }
}

fn apply_all<'a>(files: &KeyFiles, batch: &'a [Request], document: &mut Document) -> (Answers, Option<&'a Request>) {
    document.apply_all(batch, time::now(), |error| files.blame(&files.document, error))
}

pub(super) fn transcript(document: &mut Document) -> &mut Transcript {
    let Document::Thread(transcript) = document else { unreachable!("thread operations open thread documents") };
    transcript
}
