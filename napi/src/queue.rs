//! Queues. A function that returns a call id answers through the completion queue of its store.

use napi::bindgen_prelude::Either;
use napi_derive::napi;
use prism_harness::storage::{self, Queues, sql};
use prism_harness::{Error, Result};

use crate::completions::CallId;
use crate::errors::Failure;
use crate::store::Store;

fn queues_of(store: &Store) -> Result<Queues> {
    store.core.queues().ok_or_else(|| Error::InvalidArgument { detail: "this store keeps no queues".into() })
}

/// The SQLite file in which a file store keeps its queues. It is created on first use.
#[napi(catch_unwind)]
pub fn open_queue_file(path: String) -> Either<Store, Failure> {
    crate::open::opened(sql::open_file(path.as_ref()))
}

#[napi(catch_unwind)]
pub fn check_queue_name(json: String) -> Option<Failure> {
    let name = serde_json::from_str(&json).map_err(|error| Error::InvalidArgument { detail: error.to_string() });
    name.and_then(|name| prism_harness::rules::queue::input::queue_name(&name)).err().map(Failure::from)
}

/// `request` is a `QueueRequest` as JSON.
#[napi(catch_unwind)]
pub fn ask_queues(store: &Store, request: String) -> CallId {
    store.call(|reply| match queues_of(store) {
        Ok(queues) => queues.answer(&request, reply),
        Err(error) => reply(Err(error)),
    })
}

/// `request` is a `WorkRequest` as JSON.
#[napi(catch_unwind)]
pub fn start_worker(store: &Store, request: String) -> Either<QueueWorker, Failure> {
    match queues_of(store).and_then(|queues| queues.work(&request)) {
        Ok(worker) => Either::A(QueueWorker(worker)),
        Err(error) => Either::B(error.into()),
    }
}

/// Its finalizer ends the worker, so the leases of a worker thread that is terminated lapse.
#[napi]
pub struct QueueWorker(storage::QueueWorker);

#[napi]
impl QueueWorker {
    /// Answers with `WorkerNews`, or with a failure that the worker is riding out.
    #[napi(catch_unwind)]
    pub fn next(&self, store: &Store) -> CallId {
        store.call(|reply| self.0.next(reply))
    }

    /// `reports` is a JSON list of `HandlerReport`s.
    #[napi(catch_unwind)]
    pub fn report(&self, reports: String) -> Option<Failure> {
        self.0.report(&reports).err().map(Failure::from)
    }

    #[napi(catch_unwind)]
    pub fn stop(&self) {
        self.0.stop();
    }
}
