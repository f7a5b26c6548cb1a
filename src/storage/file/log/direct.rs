//! A key's log as an application uses it directly. Its entries may be any JSON objects, and no rule runs on them.

use serde_json::value::RawValue;

use super::Log;
use crate::rules::thread::Transcript;
use crate::rules::{Answer, Kind, Pages};
use crate::storage::file::directory::{LockCheck, PostCommit};
use crate::storage::file::disk::Access;
use crate::storage::file::documents::Opened;
use crate::storage::file::key_files::KeyFiles;
use crate::storage::file::rule_runner::{RuleRunner, transcript};
use crate::{Error, Result, json};

/// As in a thread's document, so that an entry could be stored in either.
const LEVELS_AROUND_AN_ENTRY: usize = 2;

/// Every entry, or null if there is no log.
pub fn read(runner: &RuleRunner, files: &KeyFiles) -> Result<Answer> {
    let Some(mut log) = Log::open(&runner.directory, files, Access::Read)? else { return Ok(Answer::null()) };
    let mut pages = Pages::default();
    log.each_object(|entry| pages.push(entry))?;
    Ok(pages.finish())
}

/// How many entries there are, or null if there is no log.
pub fn length(runner: &RuleRunner, files: &KeyFiles) -> Result<Answer> {
    let Some(mut log) = Log::open(&runner.directory, files, Access::Read)? else { return Ok(Answer::null()) };
    log.count_objects().map(Answer::json)
}

/// Adds `entries`, a JSON list of objects, and makes the log if there is none.
pub fn append(
    runner: &RuleRunner,
    files: &KeyFiles,
    entries: &str,
    check_locks: LockCheck,
    post_commit: &mut PostCommit,
) -> Result<()> {
    let entries: Vec<&RawValue> = serde_json::from_str(entries).map_err(Error::invalid)?;
    for entry in &entries {
        json::check_value("an entry", entry.get(), LEVELS_AROUND_AN_ENTRY)?;
    }
    let following = |count| {
        let mut continuation = Transcript::following(count, None);
        for entry in &entries {
            continuation.push(entry.get());
        }
        continuation
    };

    let Some(mut log) = Log::open(&runner.directory, files, Access::Update)? else {
        return runner.directory.with_document(files, Kind::Thread, |document| {
            replace(runner, files, document, &following(0), check_locks, post_commit)
        });
    };
    let continuation = following(log.count_objects()?);
    log.secure_name()?;
    log.append(&continuation, check_locks)
}

/// Leaves an empty log. The messages that it hides in the key's document go too, since nothing could reach them again.
pub fn clear(
    runner: &RuleRunner,
    files: &KeyFiles,
    check_locks: LockCheck,
    post_commit: &mut PostCommit,
) -> Result<()> {
    runner.directory.with_document(files, Kind::Thread, |document| {
        let hidden = transcript(&mut document.envelope.document);
        if hidden.len() > 0 {
            hidden.clear();
        }
        replace(runner, files, document, &Transcript::default(), check_locks, post_commit)
    })
}

/// A log's name is only a digest, so the document that holds its key is made durable first.
fn replace(
    runner: &RuleRunner,
    files: &KeyFiles,
    document: &mut Opened,
    entries: &Transcript,
    check_locks: LockCheck,
    post_commit: &mut PostCommit,
) -> Result<()> {
    let has_changed = document.envelope.document.take_changed();
    if has_changed || !document.exists {
        document.save(check_locks, post_commit)?;
    }
    runner.directory.sync_names()?;
    runner.write_log(files, entries, check_locks, post_commit)
}

impl Log<'_> {
    fn count_objects(&mut self) -> Result<u64> {
        if let Some(count) = self.indexed_count() {
            return Ok(count);
        }
        let mut count = 0;
        self.each_object(|_| count += 1)?;
        Ok(count)
    }

    fn each_object(&mut self, mut visit: impl FnMut(&str)) -> Result<()> {
        self.each_line(0, usize::MAX, |line| {
            let entry: &RawValue = json::parse(json::decode(line)?)?;
            if !json::is_object(entry) {
                return Err(Error::unmappable("not an object"));
            }
            visit(entry.get());
            Ok(())
        })?;
        Ok(())
    }
}
