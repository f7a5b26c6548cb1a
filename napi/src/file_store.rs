use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{Either, Object};
use napi_derive::napi;
use parking_lot::Mutex;
use prism_harness::file::{self, Hold, Options, Terms};
use prism_harness::rules::session::Value;
use prism_harness::rules::{Operation, Request};

use crate::outcome::{Failure, answering_null, promise};

/// Each key arrives twice, as text to hash and as JSON to store.
#[napi]
pub struct FileStore(file::FileStore);

#[napi(catch_unwind)]
pub fn open_file_store(directory: String, sync: bool, logs: bool) -> Either<FileStore, Failure> {
    match file::FileStore::open(directory.into(), Options { sync, logs }) {
        Ok(store) => Either::A(FileStore(store)),
        Err(error) => Either::B(error.into()),
    }
}

#[napi(catch_unwind)]
pub fn set_cache_limit(bytes: f64) {
    file::set_cache_limit(bytes as usize);
}

#[napi]
impl FileStore {
    #[napi(catch_unwind)]
    pub fn put<'env>(
        &self,
        env: &'env Env,
        key: String,
        key_json: String,
        payload: String,
        ttl_seconds: Option<f64>,
    ) -> napi::Result<Object<'env>> {
        promise(env, |reply| match Value::new(payload) {
            Ok(value) => self.0.put(self.0.address(key, key_json), value, ttl_seconds, answering_null(reply)),
            Err(error) => reply(Err(error)),
        })
    }

    #[napi(catch_unwind)]
    pub fn forget<'env>(&self, env: &'env Env, key: String, key_json: String) -> napi::Result<Object<'env>> {
        promise(env, |reply| self.0.forget(self.0.address(key, key_json), answering_null(reply)))
    }

    /// `held` says that the caller has the key's lock already.
    #[napi(catch_unwind)]
    pub fn run<'env>(
        &self,
        env: &'env Env,
        key: String,
        key_json: String,
        operation: String,
        now: Option<f64>,
        ttl_seconds: Option<f64>,
        held: bool,
    ) -> napi::Result<Object<'env>> {
        let address = self.0.address(key, key_json);
        promise(env, |reply| {
            match Operation::parse(&operation).map(|operation| Request { operation, now, ttl_seconds }) {
                Ok(request) if held && request.operation.is_edit() => self.0.run_held(address, request, reply),
                Ok(request) => self.0.run(address, request, reply),
                Err(error) => reply(Err(error)),
            }
        })
    }

    #[napi(catch_unwind)]
    pub fn has_log<'env>(&self, env: &'env Env, key: String, key_json: String) -> napi::Result<Object<'env>> {
        promise(env, |reply| self.0.has_log(self.0.address(key, key_json), reply))
    }

    /// Waits for the key's lock and leaves it in `lock`.
    #[napi(catch_unwind)]
    pub fn acquire<'env>(
        &self,
        env: &'env Env,
        lock: &Lock,
        key: String,
        key_json: String,
        ttl_seconds: f64,
        wait_seconds: f64,
    ) -> napi::Result<Object<'env>> {
        let owner = Arc::downgrade(&lock.0);
        promise(env, |reply| {
            let keep = move |hold| {
                if let Some(owner) = owner.upgrade() {
                    *owner.lock() = Some(hold);
                }
            };
            let reply = Box::new(move |hold: prism_harness::Result<Hold>| answering_null(reply)(hold.map(keep)));
            self.0.lock(self.0.address(key, key_json), Terms { ttl_seconds, wait_seconds }, reply);
        })
    }

    /// Fails if this process has taken the key's lock and lost it since.
    #[napi(catch_unwind)]
    pub fn verify_held(&self, key: String, key_json: String) -> Option<Failure> {
        file::verify_if_held(&self.0.address(key, key_json)).err().map(Failure::from)
    }

    #[napi(catch_unwind)]
    pub fn close(&self) {
        self.0.close();
    }
}

/// Owns a hold for JavaScript. It exists before the hold does, so a worker thread that is terminated
/// while it waits or holds frees the key through this object's finalizer.
#[napi]
#[derive(Default)]
pub struct Lock(Arc<Mutex<Option<Hold>>>);

#[napi]
impl Lock {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi(catch_unwind)]
    pub fn release<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |reply| match self.0.lock().take() {
            Some(hold) => file::FileStore::unlock(hold, answering_null(reply)),
            None => answering_null(reply)(Ok(())),
        })
    }
}
