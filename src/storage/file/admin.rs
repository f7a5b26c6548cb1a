//! The file store's answers to what names a key by its text alone: an `AdminRequest`, a wait or a batch of reads.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::directory::{Directory, PostCommit};
use super::envelope::Envelope;
use super::key_files::{KeyFiles, digest_of};
use super::lock::{self, LockForm, LockState, candidate, owner_directory};
use super::rule_runner::RuleRunner;
use super::{listing, platform, sweep};
use crate::error::IoContext;
use crate::json::Text;
use crate::rules::{Answer, Kind, Operation, Pages, Request};
use crate::storage::admin::{self, AdminRequest, Form, Leftover, LeftoverKind, Participant};
use crate::storage::runtime::RUNTIME;
use crate::storage::watch;
use crate::{Reply, Result, time};

/// How long a lock whose stamp is torn is obeyed, and how long ours is stamped for.
const TTL_SECONDS: f64 = 10.0;

pub fn answer(runner: Arc<RuleRunner>, request: AdminRequest, reply: Reply<Answer>) {
    RUNTIME.spawn_blocking(move || {
        let directory = &runner.directory;
        reply(match request {
            AdminRequest::List { participant } => {
                listing::entries(&directory.path, &Participant::key_prefix(participant.as_ref())).and_then(admin::list)
            }
            AdminRequest::Locked { key } => lock::state_of(&key_files(directory, key).lock(), TTL_SECONDS)
                .map(|state| Answer::json(matches!(state, LockState::Held | LockState::Unproven))),
            AdminRequest::Leftovers { remove } => leftovers(directory, remove).and_then(admin::list),
            AdminRequest::Purge { keys, .. } => purge(directory, keys).map(|()| Answer::null()),
            AdminRequest::IndexTables(_) | AdminRequest::Sessions(_) => Err(AdminRequest::needs_database()),
        });
    });
}

pub fn next_change(runner: &RuleRunner, key: String, seen: Option<String>, reply: Reply<Answer>) {
    let path = key_files(&runner.directory, key).document;
    let probe = move || format!("{:?}", platform::stat_path(&path).ok());
    RUNTIME.spawn(async move { reply(Ok(watch::await_change(seen.as_deref(), probe).await)) });
}

pub fn read_together(runner: Arc<RuleRunner>, reads: Vec<(String, String)>, reply: Reply<Answer>) {
    RUNTIME.spawn_blocking(move || {
        let mut pages = Pages::default();
        for (key, operation) in reads {
            pages.push(read(&runner, key, &operation).as_deref().unwrap_or("null"));
        }
        reply(Ok(pages.finish()));
    });
}

fn key_files(directory: &Directory, key: String) -> KeyFiles {
    let key_json = Text::new(&key).json().to_owned();
    KeyFiles::new(&directory.path, key, key_json)
}

fn read(runner: &RuleRunner, key: String, operation: &str) -> Option<String> {
    let operation = Operation::parse(operation).ok().filter(|operation| !operation.is_edit())?;
    let request = Request { operation, now: None, ttl_seconds: None };
    Some(match runner.read(&key_files(&runner.directory, key), &request).ok()? {
        Answer::Json(json) => format!("[{json}]"),
        Answer::Pages(pages) => {
            format!("[[{}]]", pages.iter().map(|page| &page[1..page.len() - 1]).collect::<Vec<_>>().join(","))
        }
    })
}

/// Drafts go first and documents last, so that an erase that is cut short still finds what remains.
fn purge(directory: &Directory, keys: Vec<String>) -> Result<()> {
    let mut post_commit = PostCommit::default();
    let digests: HashSet<_> = keys.iter().map(|key| digest_of(key)).collect();
    for (digest, rest) in listing::names(&directory.path)? {
        if digests.contains(&digest) && listing::is_draft(&rest) {
            directory.remove(&directory.path.join(digest + &rest), &mut post_commit)?;
        }
    }
    for key in keys {
        directory.forget(&key_files(directory, key), &mut post_commit)?;
    }
    directory.sync_renames(&mut post_commit)
}

fn leftovers(directory: &Directory, remove: bool) -> Result<Vec<Leftover>> {
    let mut found = Vec::new();
    let mut note = |kind, path: &Path, clear: &dyn Fn() -> bool| {
        let removed = if remove { clear() } else { false };
        found.push(Leftover { kind, name: path.to_string_lossy().into(), removed });
    };
    if platform::is_networked(&directory.path) {
        note(LeftoverKind::NetworkFileSystem, &directory.path, &|| false);
    }
    let names = listing::names(&directory.path)?;
    if directory.locks == LockForm::File
        && let Some(sign) = sign_of_later_release(&directory.path, &names)
    {
        note(LeftoverKind::LaterRelease, &sign, &|| false);
    }
    for (digest, rest) in names {
        let name = format!("{digest}{rest}");
        let path = directory.path.join(&name);
        if rest == ".json.lock" {
            match lock::settled_state_of(&path, TTL_SECONDS).unwrap_or(LockState::Unproven) {
                LockState::Stale(os_lock) => {
                    drop(os_lock);
                    note(LeftoverKind::StaleLock, &path, &|| {
                        lock::clear_if_stale(directory, &path, TTL_SECONDS).unwrap_or(false)
                    });
                }
                LockState::Unproven => note(LeftoverKind::UnprovenLock, &path, &|| false),
                LockState::Free | LockState::Held => {}
            }
        } else if rest == ".jsonl.index.json" && !directory.path.join(digest + ".jsonl").exists() {
            note(LeftoverKind::Index, &path, &|| fs::remove_file(&path).is_ok());
        } else if sweep::is_abandoned(&name, &path) == Some(true) {
            note(LeftoverKind::Draft, &path, &|| sweep::remove(&path));
        }
    }
    let expired = listing::entries(&directory.path, "")?
        .into_iter()
        .filter(|entry| entry.form == Form::Value && entry.expires_at.is_some_and(|expiry| expiry <= time::now()));
    for files in
        expired.filter_map(|entry| Some(key_files(directory, entry.key?))).filter(|files| !files.log().exists())
    {
        note(LeftoverKind::ExpiredValue, &files.document, &|| remove_expired(directory, &files).unwrap_or(false));
    }
    Ok(found)
}

/// Only its locks give a later release away, since we can write everything else that it does.
fn sign_of_later_release(directory: &Path, names: &[(String, String)]) -> Option<PathBuf> {
    names.iter().find_map(|(digest, rest)| {
        let path = directory.join(format!("{digest}{rest}"));
        let is_sign = rest.starts_with(candidate::LATER_RELEASE_PREFIX)
            || (rest == ".json.lock" && owner_directory::is_of_later_release(&path));
        is_sign.then_some(path)
    })
}

/// `put` takes no lock, so the file is moved aside and judged again there; a fresh one is put back.
fn remove_expired(directory: &Directory, files: &KeyFiles) -> Result<bool> {
    let Some(lock) = lock::try_take(directory, &files.lock(), TTL_SECONDS)? else { return Ok(false) };
    let is_expired = |path: &Path| {
        Result::Ok(Envelope::parse(&fs::read(path).during("read", path)?, Kind::Value)?.is_expired(time::now()))
    };
    let remove = || {
        if !is_expired(&files.document)? {
            return Ok(false);
        }
        let aside = files.document.with_extension(format!("json.{}.expired.tmp", std::process::id()));
        fs::rename(&files.document, &aside).during("rename", &files.document)?;
        let expired = is_expired(&aside).unwrap_or(false);
        let restored = if expired { Ok(()) } else { fs::hard_link(&aside, &files.document) };
        match restored {
            // A still newer value has taken its place.
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            Err(_) => return fs::rename(&aside, &files.document).during("rename", &aside).map(|()| false),
            Ok(()) => {}
        }
        fs::remove_file(&aside).during("unlink", &aside).map(|()| expired)
    };
    let removed = remove();
    lock.unlink();
    removed
}
