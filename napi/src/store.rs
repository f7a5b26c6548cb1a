use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::Object;
use napi_derive::napi;
use parking_lot::Mutex;
use prism_harness::rules::Answer;
use prism_harness::storage::admin::AdminRequest;
use prism_harness::storage::locking::handle::{self, Fences, LockHandle, LockOptions};
use prism_harness::storage::store::{self, Key, LogRequest};
use prism_harness::{Error, Reply};

use crate::completions::{CallId, CompletionQueue};
use crate::errors::Failure;
use crate::outcome::Outcome;

/// Each key arrives twice, as text and as JSON. A method that returns a call id answers through the
/// completion queue. `locks` are those that a write is made under.
#[napi]
pub struct Store {
    pub(crate) core: Box<dyn store::Store>,
    completions: CompletionQueue,
}

/// What only some calls have, so that the usual call reads no object.
#[napi(object, object_to_js = false)]
#[derive(Default)]
pub struct CallOptions {
    /// Epoch milliseconds, in place of the store's clock.
    pub now: Option<f64>,
    pub ttl_seconds: Option<f64>,
    /// The caller took the key's lock for this one edit, and passes it among the locks.
    pub holds_key: Option<bool>,
    /// A thread's `Address`, as JSON.
    pub address: Option<String>,
    /// The caller takes a long answer's pages as they are made.
    pub streams: Option<bool>,
}

impl Store {
    pub(crate) fn new(core: impl store::Store + 'static) -> Self {
        Self { core: Box::new(core), completions: CompletionQueue::default() }
    }

    pub(crate) fn call(&self, start: impl FnOnce(Reply<Answer>)) -> CallId {
        self.completions.open_call().start(start)
    }

    fn use_log(&self, key: Key, request: LogRequest, locks: Option<Vec<&Lock>>) -> CallId {
        let fences = fences(&key.text, locks);
        self.call(|reply| self.core.use_log(key, request, fences, reply))
    }
}

#[napi]
impl Store {
    #[napi(catch_unwind)]
    pub fn put(
        &self,
        text: String,
        json: String,
        payload: String,
        ttl_seconds: Option<f64>,
        locks: Option<Vec<&Lock>>,
    ) -> CallId {
        let fences = fences(&text, locks);
        self.call(|reply| self.core.put(Key { text, json }, payload, ttl_seconds, fences, answering_null(reply)))
    }

    #[napi(catch_unwind)]
    pub fn forget(&self, text: String, json: String, locks: Option<Vec<&Lock>>) -> CallId {
        let fences = fences(&text, locks);
        self.call(|reply| self.core.forget(Key { text, json }, fences, answering_null(reply)))
    }

    #[napi(catch_unwind)]
    pub fn run(
        &self,
        text: String,
        json: String,
        operation: String,
        options: Option<CallOptions>,
        locks: Option<Vec<&Lock>>,
    ) -> CallId {
        let CallOptions { now, ttl_seconds, holds_key, address, streams } = options.unwrap_or_default();
        let fences = fences(&text, locks);
        let pending = self.completions.open_call();
        let outlet = (streams == Some(true)).then(|| pending.outlet());
        pending.start(|reply| match address.as_deref().map(serde_json::from_str).transpose() {
            Ok(address) => self.core.run(
                Key { text, json },
                operation,
                store::CallOptions { now, ttl_seconds, fences, holds_key: holds_key == Some(true), address, outlet },
                reply,
            ),
            Err(error) => reply(Err(Error::InvalidArgument { detail: error.to_string() })),
        })
    }

    #[napi(catch_unwind)]
    pub fn is_thread_outside_document(&self, text: String, json: String, address: Option<String>) -> CallId {
        self.call(|reply| match address.as_deref().map(serde_json::from_str).transpose() {
            Ok(address) => self.core.is_thread_outside_document(
                Key { text, json },
                address,
                Box::new(move |found| reply(found.map(|found| Answer::Json(found.to_string())))),
            ),
            Err(error) => reply(Err(Error::InvalidArgument { detail: error.to_string() })),
        })
    }

    /// Waits for the key's lock and leaves it in `lock`. `reads` is a `ReadAhead`, as JSON.
    #[napi(catch_unwind)]
    pub fn acquire(
        &self,
        lock: &Lock,
        text: String,
        json: String,
        ttl_seconds: f64,
        wait_seconds: f64,
        reads: Option<String>,
    ) -> CallId {
        let slot = Arc::downgrade(&lock.0);
        let keep = move |hold| {
            if let Some(slot) = slot.upgrade() {
                *slot.lock() = Some(hold);
            }
        };
        let (key, options) = (Key { text, json }, LockOptions { ttl_seconds, wait_seconds });
        let Some(reads) = reads else {
            return self.call(|reply| {
                self.core.lock(key, options, Box::new(move |hold| answering_null(reply)(hold.map(keep))));
            });
        };
        let pending = self.completions.open_call();
        let outlet = pending.outlet();
        let keep_and_answer = move |(hold, answer)| {
            keep(hold);
            answer
        };
        pending.start(|reply| {
            self.core.lock_and_read(
                key,
                options,
                reads,
                outlet,
                Box::new(move |found| reply(found.map(keep_and_answer))),
            );
        })
    }

    /// `write` is a `TurnWrite`, as JSON, and `key` is any of its keys. Its caller still calls `release` on `unlock`.
    #[napi(catch_unwind)]
    pub fn write_turn(&self, key: String, write: String, locks: Option<Vec<&Lock>>, unlock: Option<&Lock>) -> CallId {
        let fences = fences(&key, locks);
        self.call(|reply| self.core.write_turn(write, fences, unlock.and_then(Lock::handle), reply))
    }

    #[napi(catch_unwind)]
    pub fn release(&self, lock: &Lock) -> CallId {
        self.call(|reply| match lock.0.lock().take() {
            Some(hold) => hold.release(answering_null(reply)),
            None => answering_null(reply)(Ok(())),
        })
    }

    #[napi(catch_unwind)]
    pub fn admin(&self, request: String) -> CallId {
        self.call(|reply| match AdminRequest::parse(&request) {
            Ok(request) => self.core.admin(request, reply),
            Err(error) => reply(Err(error)),
        })
    }

    #[napi(catch_unwind)]
    pub fn next_change(&self, key: String, seen: Option<String>) -> CallId {
        self.call(|reply| self.core.next_change(key, seen, reply))
    }

    #[napi(catch_unwind)]
    pub fn scrub(&self) -> CallId {
        self.call(|reply| self.core.scrub(answering_null(reply)))
    }

    /// `reads` is a JSON list of pairs, each a key and an operation's text.
    #[napi(catch_unwind)]
    pub fn read_together(&self, reads: String) -> CallId {
        self.call(|reply| match serde_json::from_str(&reads) {
            Ok(reads) => self.core.read_together(reads, reply),
            Err(error) => reply(Err(Error::InvalidArgument { detail: error.to_string() })),
        })
    }

    /// `entries` is a JSON list of objects.
    #[napi(catch_unwind)]
    pub fn append_log(&self, text: String, json: String, entries: String, locks: Option<Vec<&Lock>>) -> CallId {
        self.use_log(Key { text, json }, LogRequest::Append(entries), locks)
    }

    #[napi(catch_unwind)]
    pub fn read_log(&self, text: String, json: String) -> CallId {
        self.use_log(Key { text, json }, LogRequest::Read, None)
    }

    #[napi(catch_unwind)]
    pub fn log_length(&self, text: String, json: String) -> CallId {
        self.use_log(Key { text, json }, LogRequest::Length, None)
    }

    #[napi(catch_unwind)]
    pub fn clear_log(&self, text: String, json: String, locks: Option<Vec<&Lock>>) -> CallId {
        self.use_log(Key { text, json }, LogRequest::Clear, locks)
    }

    #[napi(catch_unwind)]
    pub fn close(&self) -> CallId {
        self.call(|reply| self.core.close(answering_null(reply)))
    }

    #[napi(catch_unwind)]
    pub fn identity(&self) -> String {
        self.core.identity()
    }

    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn ready<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        self.completions.ready(env)
    }

    #[napi(catch_unwind)]
    pub fn next_call_id(&self) -> Option<CallId> {
        self.completions.next_call_id()
    }

    #[napi(catch_unwind)]
    pub fn take_completion(&self) -> Option<Outcome> {
        self.completions.take()
    }
}

#[napi(object, object_from_js = false)]
pub struct LockDefaults {
    pub ttl_seconds: f64,
    pub wait_seconds: f64,
}

#[napi(catch_unwind)]
pub fn lock_defaults() -> LockDefaults {
    let LockOptions { ttl_seconds, wait_seconds } = LockOptions::default();
    LockDefaults { ttl_seconds, wait_seconds }
}

/// Of the locks that the caller is inside, those that guard a write to `key`.
fn fences(key: &str, locks: Option<Vec<&Lock>>) -> Fences {
    Fences::covering(key, locks.into_iter().flatten().filter_map(Lock::handle).collect())
}

/// Adapts a reply for an operation that has nothing to say.
fn answering_null(reply: Reply<Answer>) -> Reply<()> {
    Box::new(move |result| reply(result.map(|()| Answer::Json("null".into()))))
}

/// Owns a key's lock for JavaScript. The object is made before the lock is taken, so that its finalizer
/// frees the key if a worker thread is terminated at any point while it waits or holds.
#[napi]
#[derive(Default)]
pub struct Lock(Arc<Mutex<Option<Box<dyn handle::Lock>>>>);

#[napi]
impl Lock {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Fails if the lock is known to be lost. Never waits on a network.
    #[napi(catch_unwind)]
    pub fn verify(&self) -> Option<Failure> {
        let handle = self.handle()?;
        handle.is_lost().then(|| handle.lost().into())
    }

    fn handle(&self) -> Option<LockHandle> {
        self.0.lock().as_ref()?.handle()
    }
}
