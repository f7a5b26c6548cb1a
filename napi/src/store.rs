use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::Object;
use napi_derive::napi;
use parking_lot::Mutex;
use prism_harness::Error;
use prism_harness::rules::Answer;
use prism_harness::store::{self, Call, Key, Terms};
use prism_harness::survey::Inquiry;

use crate::outcome::{Failure, answering_null, promise};

/// Each key arrives twice, as text and as JSON.
#[napi]
pub struct Store(pub(crate) Box<dyn store::Store>);

/// What only some calls have, so that the usual call reads no object.
#[napi(object, object_to_js = false)]
#[derive(Default)]
pub struct Circumstances {
    pub now: Option<f64>,
    pub ttl_seconds: Option<f64>,
    pub held: Option<bool>,
    /// A thread's participant and scope, as JSON.
    pub owner: Option<String>,
}

#[napi]
impl Store {
    #[napi(catch_unwind)]
    pub fn put<'env>(
        &self,
        env: &'env Env,
        text: String,
        json: String,
        payload: String,
        ttl_seconds: Option<f64>,
    ) -> napi::Result<Object<'env>> {
        promise(env, |reply| self.0.put(Key { text, json }, payload, ttl_seconds, answering_null(reply)))
    }

    #[napi(catch_unwind)]
    pub fn forget<'env>(&self, env: &'env Env, text: String, json: String) -> napi::Result<Object<'env>> {
        promise(env, |reply| self.0.forget(Key { text, json }, answering_null(reply)))
    }

    #[napi(catch_unwind)]
    pub fn run<'env>(
        &self,
        env: &'env Env,
        text: String,
        json: String,
        operation: String,
        circumstances: Option<Circumstances>,
    ) -> napi::Result<Object<'env>> {
        let Circumstances { now, ttl_seconds, held, owner } = circumstances.unwrap_or_default();
        promise(env, |reply| match owner.as_deref().map(serde_json::from_str).transpose() {
            Ok(owner) => self.0.run(
                Key { text, json },
                Call { operation, now, ttl_seconds, held: held == Some(true), owner },
                reply,
            ),
            Err(error) => reply(Err(Error::InvalidArgument { detail: error.to_string() })),
        })
    }

    #[napi(catch_unwind)]
    pub fn has_log<'env>(&self, env: &'env Env, text: String, json: String) -> napi::Result<Object<'env>> {
        promise(env, |reply| {
            self.0.has_log(
                Key { text, json },
                Box::new(move |found| reply(found.map(|found| Answer::Json(found.to_string())))),
            );
        })
    }

    /// Waits for the key's lock and leaves it in `lock`.
    #[napi(catch_unwind)]
    pub fn acquire<'env>(
        &self,
        env: &'env Env,
        lock: &Lock,
        text: String,
        json: String,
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
            let terms = Terms { ttl_seconds, wait_seconds };
            self.0.lock(Key { text, json }, terms, Box::new(move |hold| answering_null(reply)(hold.map(keep))));
        })
    }

    #[napi(catch_unwind)]
    pub fn verify_held(&self, text: String, json: String) -> Option<Failure> {
        self.0.verify_held(Key { text, json }).err().map(Failure::from)
    }

    #[napi(catch_unwind)]
    pub fn survey<'env>(&self, env: &'env Env, inquiry: String) -> napi::Result<Object<'env>> {
        promise(env, |reply| match Inquiry::parse(&inquiry) {
            Ok(inquiry) => self.0.survey(inquiry, reply),
            Err(error) => reply(Err(error)),
        })
    }

    #[napi(catch_unwind)]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |reply| self.0.close(answering_null(reply)))
    }

    #[napi(catch_unwind)]
    pub fn identity(&self) -> String {
        self.0.identity()
    }
}

/// Owns a hold for JavaScript. It exists before the hold does, so a worker thread that is terminated
/// while it waits or holds frees the key through this object's finalizer.
#[napi]
#[derive(Default)]
pub struct Lock(Arc<Mutex<Option<Box<dyn store::Lock>>>>);

#[napi]
impl Lock {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi(catch_unwind)]
    pub fn release<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        promise(env, |reply| match self.0.lock().take() {
            Some(hold) => hold.release(answering_null(reply)),
            None => answering_null(reply)(Ok(())),
        })
    }
}
