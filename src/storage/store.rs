//! What every native store offers. Each method returns at once and replies from another thread.

use std::sync::Arc;

use super::admin::AdminRequest;
use super::locking::handle::{Fences, Lock, LockHandle, LockOptions};
use super::runtime::Reply;
use crate::key::Address;
use crate::rules::{Answer, Operation, Outlet, Request};
use crate::time::Millis;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Key {
    pub text: String,
    /// As `JSON.stringify` writes it, which keeps a lone surrogate that `text` cannot.
    pub json: String,
}

/// What a caller may choose about one run of a rule.
#[derive(Default)]
pub struct CallOptions {
    /// Replaces the store's clock.
    pub now: Option<Millis>,
    /// How long the document lives if the operation writes it.
    pub ttl_seconds: Option<f64>,
    pub fences: Fences,
    /// The caller took the key's lock for this one edit. It counts only if that lock is among the fences.
    pub holds_key: bool,
    /// Whose thread the key names.
    pub address: Option<Address>,
    pub outlet: Option<Arc<Outlet>>,
}

impl CallOptions {
    pub(super) fn request(&self, operation: &str) -> Result<Request> {
        let operation = Operation::parse(operation)?.streaming_to(self.outlet.clone());
        Ok(Request { operation, now: self.now, ttl_seconds: self.ttl_seconds })
    }
}

/// What an application may ask of a key's log. The caller holds the key's lock for a write.
pub enum LogRequest {
    /// A JSON list of objects.
    Append(String),
    Read,
    Length,
    Clear,
}

/// A lock, and the answer to a `ReadAhead`, which is null if the store declined it.
pub type LockAndAnswer = (Box<dyn Lock>, Answer);

pub trait Store: Send + Sync {
    fn put(&self, key: Key, payload: String, ttl_seconds: Option<f64>, fences: Fences, reply: Reply<()>);

    fn forget(&self, key: Key, fences: Fences, reply: Reply<()>);

    /// Runs a rule, given as JSON. An edit takes the key's lock; a read takes none.
    fn run(&self, key: Key, operation: String, options: CallOptions, reply: Reply<Answer>);

    /// Whether the key's thread is a log or SQL rows, where `get` and `put` cannot reach it.
    fn is_thread_outside_document(&self, key: Key, address: Option<Address>, reply: Reply<bool>);

    fn lock(&self, key: Key, options: LockOptions, reply: Reply<Box<dyn Lock>>);

    /// As `lock`, with a `ReadAhead` given as JSON. A long thread's pages go to `outlet`.
    fn lock_and_read(
        &self,
        key: Key,
        options: LockOptions,
        _reads: String,
        _outlet: Arc<Outlet>,
        reply: Reply<LockAndAnswer>,
    ) {
        self.lock(key, options, Box::new(|lock| reply(lock.map(|lock| (lock, Answer::null())))));
    }

    /// Makes a `TurnWrite`, given as JSON, and with it releases `unlock`. Answers null if it has done nothing.
    fn write_turn(&self, _write: String, _fences: Fences, _unlock: Option<LockHandle>, reply: Reply<Answer>) {
        reply(Ok(Answer::null()));
    }

    fn admin(&self, request: AdminRequest, reply: Reply<Answer>);

    /// Answers with a new token once the key's list may have gained a task since `seen`, or after a second at most.
    fn next_change(&self, key: String, seen: Option<String>, reply: Reply<Answer>);

    /// Makes what was purged unrecoverable from the store's own files, where it has any that keep removed data.
    fn scrub(&self, reply: Reply<()>);

    /// Runs many reads, each a key and a rule, in one call. Each answer is in a list of one. A read that fails
    /// gives null, and says why when it is made singly. Only where a call costs more than a read is this offered.
    fn read_together(&self, _reads: Vec<(String, String)>, reply: Reply<Answer>) {
        reply(Err(Error::invalid("this store takes one read at a time")));
    }

    fn use_log(&self, _key: Key, _request: LogRequest, _fences: Fences, reply: Reply<Answer>) {
        reply(Err(Error::invalid("this store keeps no logs")));
    }

    /// `None` on files, whose queues are a SQLite store of their own.
    #[cfg(feature = "servers")]
    fn queues(&self) -> Option<super::Queues> {
        None
    }

    /// Frees caches and connections. The store stays usable.
    fn close(&self, reply: Reply<()>);

    /// The same for two stores of this process exactly when they are known to share their locks.
    fn identity(&self) -> String;
}
