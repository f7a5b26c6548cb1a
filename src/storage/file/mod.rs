//! The file store: one JSON file for each key, in a directory that other processes and ports share.
//!
//! `docs/format.md` describes the files. The terms used here:
//!
//! - A *document* is a key's JSON file, and a *log* is a thread kept as one entry to a line.
//! - A *draft* is the temporary file that a write fills and then renames into place.
//! - A lock's *stamp* is the expiry written in its file. Its *OS lock* is the `flock` on that file, or
//!   on the owner's record if the lock is a directory.
//! - A *peer* is another process that uses the directory, which may run another *port* of the harness.
//!
//! An edit takes these steps:
//!
//! 1. It joins this process's queue for the key (`locking::key_queue`).
//! 2. At the head of that queue it contends for the lock file (`lock`).
//! 3. Its rule runs on the current document (`rule_runner`, through `documents` and `cache`).
//! 4. The result goes to a draft, which is synced. The locks are checked (`fences`), and the draft is
//!    renamed (`directory`).
//! 5. The lock is released, the directory is synced, and the caller is answered.

mod admin;
mod cache;
mod directory;
mod disk;
mod documents;
mod envelope;
mod fences;
mod key_files;
mod listing;
mod lock;
mod log;
mod platform;
mod rule_runner;
mod stat;
mod sweep;
mod target;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

pub use cache::set_max_bytes as set_cache_limit;
#[cfg(feature = "servers")]
pub(super) use lock::wake::on_removal;
pub use lock::{IdentitySample, LockForm, PendingRelease, latest_identity_sample, pending_releases, sample_identity};
pub use platform::{create_directory, node_errno};

use crate::key::Address;
use crate::rules::session::Value;
use crate::rules::{Answer, Document, Request};
use crate::storage::admin::AdminRequest;
use crate::storage::locking::handle::{Fences, Lock, LockOptions};
use crate::storage::locking::key_queue::{self, Work};
use crate::storage::locking::overwrites;
use crate::storage::runtime::run_blocking;
use crate::storage::store::{CallOptions, Key, LogRequest, Store};
use crate::{Reply, Result, time};
use directory::{Directory, PostCommit};
use envelope::Envelope;
use key_files::KeyFiles;
use rule_runner::RuleRunner;
use target::Target;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Whether a write reaches the disk before it is acknowledged.
    pub sync: bool,
    /// Whether threads become logs.
    pub logs: bool,
    pub locks: LockForm,
}

pub struct FileStore {
    runner: Arc<RuleRunner>,
}

impl FileStore {
    pub fn open(path: PathBuf, options: Options) -> Result<Self> {
        let directory = Directory { disk: Arc::new(disk::RealDisk), path, sync: options.sync, locks: options.locks };
        directory.create()?;
        Ok(Self { runner: Arc::new(RuleRunner { directory, starts_logs: options.logs }) })
    }

    fn target(&self, key: Key, fences: Fences) -> Target {
        let files = Arc::new(KeyFiles::new(&self.runner.directory.path, key.text, key.json));
        Target { runner: self.runner.clone(), files, fences }
    }
}

impl Store for FileStore {
    fn put(&self, key: Key, payload: String, ttl_seconds: Option<f64>, fences: Fences, reply: Reply<()>) {
        let document = match Value::new(payload) {
            Ok(value) => Document::Value(value),
            Err(error) => return reply(Err(error)),
        };
        let envelope = Envelope { document, expires_at: time::expiry(time::now(), ttl_seconds) };
        overwrite(self.target(key, fences), Some(envelope), reply);
    }

    fn forget(&self, key: Key, fences: Fences, reply: Reply<()>) {
        overwrite(self.target(key, fences), None, reply);
    }

    fn run(&self, key: Key, operation: String, call: CallOptions, reply: Reply<Answer>) {
        let request = call.request(&operation);
        let holds_key = call.holds_key && call.fences.hold(&self.runner.identity(), &key.text);
        let target = self.target(key, call.fences);
        match request {
            Err(error) => reply(Err(error)),
            Ok(request) if !request.operation.is_edit() => {
                run_blocking(move || reply(target.runner.read(&target.files, &request)));
            }
            Ok(request) if holds_key => edit_held(target, request, reply),
            Ok(request) => key_queue::join(target, LockOptions::default(), Work::Edit(request, reply)),
        }
    }

    fn is_thread_outside_document(&self, key: Key, _: Option<Address>, reply: Reply<bool>) {
        let Target { runner, files, .. } = self.target(key, Fences::default());
        run_blocking(move || reply(runner.has_log(&files)));
    }

    fn lock(&self, key: Key, options: LockOptions, reply: Reply<Box<dyn Lock>>) {
        key_queue::join(self.target(key, Fences::default()), options, Work::Hold(reply));
    }

    fn admin(&self, request: AdminRequest, reply: Reply<Answer>) {
        admin::answer(self.runner.clone(), request, reply);
    }

    fn next_change(&self, key: String, seen: Option<String>, reply: Reply<Answer>) {
        admin::next_change(&self.runner, key, seen, reply);
    }

    /// A purge removes whole files, so no file is left that has their data.
    fn scrub(&self, reply: Reply<()>) {
        reply(Ok(()));
    }

    fn read_together(&self, reads: Vec<(String, String)>, reply: Reply<Answer>) {
        admin::read_together(self.runner.clone(), reads, reply);
    }

    fn use_log(&self, key: Key, request: LogRequest, fences: Fences, reply: Reply<Answer>) {
        let target = self.target(key, fences);
        match request {
            LogRequest::Read => run_blocking(move || reply(log::direct::read(&target.runner, &target.files))),
            LogRequest::Length => run_blocking(move || reply(log::direct::length(&target.runner, &target.files))),
            LogRequest::Append(entries) => {
                write_directly(target, reply, move |Target { runner, files, fences }, post_commit| {
                    log::direct::append(runner, files, &entries, &|| fences::check(fences), post_commit)?;
                    Ok(Answer::null())
                });
            }
            LogRequest::Clear => write_directly(target, reply, |Target { runner, files, fences }, post_commit| {
                log::direct::clear(runner, files, &|| fences::check(fences), post_commit)?;
                Ok(Answer::null())
            }),
        }
    }

    fn close(&self, reply: Reply<()>) {
        cache::forget_directory(&self.runner.directory.path);
        reply(Ok(()));
    }

    fn identity(&self) -> String {
        self.runner.identity().into_owned()
    }
}

/// Stores `content`, or with `None` forgets the key.
fn overwrite(target: Target, content: Option<Envelope>, reply: Reply<()>) {
    overwrites::submit(target.files.document.clone().into(), target.fences.clone(), reply, move |reply| {
        write_directly(target, reply, move |Target { runner, files, fences }, post_commit| {
            if let Some(envelope) = content {
                return runner.directory.put(files, envelope, &|| fences::check(fences), post_commit);
            }
            fences::check(fences)?;
            runner.directory.forget(files, post_commit)
        });
    });
}

/// Applies an edit whose caller has the key's lock.
fn edit_held(target: Target, request: Request, reply: Reply<Answer>) {
    write_directly(target, reply, move |Target { runner, files, fences }, post_commit| {
        runner.edit(files, &[request], &|| fences::check(fences), post_commit)?.remove(0)
    });
}

/// Runs a write that takes no lock of its own, and replies once it is durable.
fn write_directly<T: 'static>(
    target: Target,
    reply: Reply<T>,
    write: impl FnOnce(&Target, &mut PostCommit) -> Result<T> + Send + 'static,
) {
    let (runner, fences) = (target.runner.clone(), target.fences.clone());
    fences::confirm_then(&fences, &runner.identity(), move |confirmed| {
        let directory = &target.runner.directory;
        let mut post_commit = PostCommit::default();
        let outcome = confirmed.and_then(|()| write(&target, &mut post_commit));
        let synced = directory.sync_renames(&mut post_commit);
        reply(outcome.and_then(|answer| synced.map(|()| answer)));
        drop(post_commit);
        sweep::routinely(&directory.path);
    });
}
