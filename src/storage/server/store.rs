//! The `Store` on a database or Redis.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::backend::{Backend, Edits, Put, ServerKey};
use super::contender::{LockReads, WantedKey};
use super::operations::Server;
use super::queue::Queues;
use super::read_ahead::{Found, Reads};
use super::renewal::Renewals;
use super::token::term_of;
use super::turn_write::{self, Write};
use super::{documents, php_safe};
use crate::key::Address;
use crate::rules::{Answer, Outlet};
use crate::storage::admin::AdminRequest;
use crate::storage::locking::handle::{Fences, Lock, LockHandle, LockOptions};
use crate::storage::locking::key_queue::{self, Work};
use crate::storage::locking::overwrites;
use crate::storage::store::{CallOptions, Key, LockAndAnswer, Store};
use crate::{Error, Reply, Result};

/// Stores with the same settings share their connections and their renewals.
static OPEN: LazyLock<Mutex<HashMap<String, Weak<Renewals>>>> = LazyLock::new(Mutex::default);

/// Connects on first use.
pub struct ServerStore(Arc<Renewals>);

impl ServerStore {
    /// `settings` is everything that the backend was made from.
    pub(in crate::storage) fn shared(settings: &str, backend: impl Backend + 'static) -> Self {
        // The settings hold a password, so only their digest is kept.
        let settings = hex::encode(Sha256::digest(format!("{} {settings}", backend.identity())));
        let mut open = OPEN.lock();
        open.retain(|_, renewals| renewals.strong_count() > 0);
        let existing = open.get(&settings).and_then(Weak::upgrade);
        let renewals = existing.unwrap_or_else(|| Renewals::new(Arc::new(Server::new(Box::new(backend)))));
        open.insert(settings, Arc::downgrade(&renewals));
        Self(renewals)
    }

    fn server_key(&self, key: Key, address: Option<Address>) -> Result<ServerKey> {
        Ok(ServerKey { text: php_safe::key(key)?, address, store: self.0.server.backend.identity().clone() })
    }

    /// Runs `work` on the backend's thread, and replies with its outcome.
    fn spawn<T: 'static, F>(&self, reply: Reply<T>, work: impl FnOnce(Arc<Server>) -> F)
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let work = work(self.0.server.clone());
        self.0.server.spawn(async move { reply(work.await) });
    }

    fn hold(&self, key: Key, options: LockOptions, read_ahead: Option<Arc<LockReads>>, reply: Reply<Box<dyn Lock>>) {
        match self.server_key(key, None) {
            Ok(key) => {
                let wanted = WantedKey { renewals: self.0.clone(), key, fences: Fences::default(), read_ahead };
                key_queue::join(wanted, options, Work::Hold(reply));
            }
            Err(error) => reply(Err(error)),
        }
    }

    fn overwrite(&self, key: Key, put: Option<Put>, fences: Fences, reply: Reply<()>) {
        let key = match self.server_key(key, None) {
            Ok(key) => key,
            Err(error) => return reply(Err(error)),
        };
        documents::discard(&key);
        let store = Self(self.0.clone());
        overwrites::submit(key.qualified().into(), fences.clone(), reply, move |reply| {
            store.spawn(reply, |server| async move { server.overwrite(&key, put.map(Arc::new), &fences).await });
        });
    }
}

impl Store for ServerStore {
    fn put(&self, key: Key, payload: String, ttl_seconds: Option<f64>, fences: Fences, reply: Reply<()>) {
        match php_safe::payload(&payload) {
            Ok(payload) => self.overwrite(key, Some(Put { payload, ttl_seconds }), fences, reply),
            Err(error) => reply(Err(error)),
        }
    }

    fn forget(&self, key: Key, fences: Fences, reply: Reply<()>) {
        self.overwrite(key, None, fences, reply);
    }

    fn run(&self, key: Key, operation: String, options: CallOptions, reply: Reply<Answer>) {
        let request = php_safe::request(&operation, &options);
        let CallOptions { fences, holds_key, address, .. } = options;
        let (key, request) = match (self.server_key(key, address), request) {
            (Ok(key), Ok(request)) => (key, request),
            (Err(error), _) | (_, Err(error)) => return reply(Err(error)),
        };
        if !request.operation.is_edit() {
            let request = Arc::new(request);
            self.spawn(reply, |server| async move { server.retrying(|| server.backend.read(&key, &request)).await });
        } else if holds_key && fences.hold(&key.store, &key.text) {
            let edits = Edits::new(request.operation.kind(), || vec![request]);
            self.spawn(reply, |server| async move {
                let answers = server.try_edit(&key, &edits, &fences, true).await?;
                answers.ok_or(Error::LockLost { key: key.text })?.remove(0)
            });
        } else {
            let wanted = WantedKey { renewals: self.0.clone(), key, fences, read_ahead: None };
            key_queue::join(wanted, LockOptions::default(), Work::Edit(request, reply));
        }
    }

    fn is_thread_outside_document(&self, key: Key, address: Option<Address>, reply: Reply<bool>) {
        let key = self.server_key(key, address);
        self.spawn(reply, |server| async move {
            let key = key?;
            server.retrying(|| server.backend.is_thread_outside_document(&key)).await
        });
    }

    fn lock(&self, key: Key, options: LockOptions, reply: Reply<Box<dyn Lock>>) {
        self.hold(key, options, None, reply);
    }

    fn lock_and_read(
        &self,
        key: Key,
        options: LockOptions,
        reads: String,
        outlet: Arc<Outlet>,
        reply: Reply<LockAndAnswer>,
    ) {
        let (store, term) = (self.0.server.backend.identity(), term_of(options.ttl_seconds));
        let reads = serde_json::from_str(&reads).ok().and_then(|reads| Reads::new(reads, store, term, outlet).ok());
        let ahead = reads.map(|reads| Arc::new(LockReads { reads: Arc::new(reads), found: Mutex::default() }));
        let wanted = ahead.clone();
        let answer = move || ahead.and_then(|it| it.found.lock().take()).map_or_else(Answer::null, Found::into_answer);
        self.hold(key, options, wanted, Box::new(|lock| reply(lock.map(|lock| (lock, answer())))));
    }

    fn write_turn(&self, write: String, fences: Fences, unlock: Option<LockHandle>, reply: Reply<Answer>) {
        let Some(write) = Write::parse(&write, self.0.server.backend.identity()) else {
            return reply(Ok(Answer::null()));
        };
        self.spawn(reply, |server| async move { turn_write::write(&server, write, &fences, unlock).await });
    }

    fn admin(&self, request: AdminRequest, reply: Reply<Answer>) {
        if let AdminRequest::Purge { keys, .. } = &request {
            let store = self.0.server.backend.identity();
            for text in keys.iter().cloned() {
                documents::discard(&ServerKey { text, address: None, store: store.clone() });
            }
        }
        let request = Arc::new(request);
        self.spawn(reply, |server| async move { server.retrying(|| server.backend.admin(&request)).await });
    }

    fn next_change(&self, key: String, seen: Option<String>, reply: Reply<Answer>) {
        self.spawn(reply, |server| async move {
            Ok(Answer::json(serde_json::Value::from(server.wakeups.next(&server.backend, &key, seen.as_deref()).await)))
        });
    }

    fn scrub(&self, reply: Reply<()>) {
        self.spawn(reply, |server| async move { server.retrying(|| server.backend.scrub()).await });
    }

    fn queues(&self) -> Option<Queues> {
        Some(Queues(self.0.server.clone()))
    }

    fn close(&self, reply: Reply<()>) {
        self.spawn(reply, |server| async move {
            server.wakeups.tidy();
            server.backend.close().await;
            Ok(())
        });
    }

    fn identity(&self) -> String {
        self.0.server.backend.identity().to_string()
    }
}
