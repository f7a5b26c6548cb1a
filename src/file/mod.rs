//! The file store: one JSON file for each key, in a directory that other processes and ports share.

mod address;
mod cache;
mod directory;
mod disk;
mod documents;
mod driver;
mod envelope;
mod lock;
mod log;
mod overwrites;
mod platform;
mod sweep;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

pub use address::Address;
pub use cache::set_max_bytes as set_cache_limit;
pub use lock::{Hold, Terms, verify_if_held};
pub use platform::node_errno;

use crate::rules::session::Value;
use crate::rules::{Answer, Document, Request};
use crate::runtime::RUNTIME;
use crate::{Reply, Result, time};
use directory::{Aftermath, Directory};
use driver::Driver;
use envelope::Envelope;
use lock::Work;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Whether a write reaches the disk before it is acknowledged.
    pub sync: bool,
    /// Whether threads become logs.
    pub logs: bool,
}

/// Every method but `open` returns at once, and replies from another thread.
pub struct FileStore {
    driver: Arc<Driver>,
}

impl FileStore {
    pub fn open(path: PathBuf, options: Options) -> Result<Self> {
        let directory = Directory { disk: Arc::new(disk::RealDisk), path, sync: options.sync };
        directory.create()?;
        Ok(Self { driver: Arc::new(Driver { directory, starts_logs: options.logs }) })
    }

    pub fn address(&self, key: String, key_json: String) -> Arc<Address> {
        Arc::new(Address::new(&self.driver.directory.path, key, key_json))
    }

    pub fn put(&self, address: Arc<Address>, value: Value, ttl_seconds: Option<f64>, reply: Reply<()>) {
        let envelope =
            Envelope { document: Document::Value(value), expires_at: time::expiry(time::now(), ttl_seconds) };
        overwrites::submit(self.driver.clone(), address, Some(envelope), reply);
    }

    pub fn forget(&self, address: Arc<Address>, reply: Reply<()>) {
        overwrites::submit(self.driver.clone(), address, None, reply);
    }

    /// Runs a rule. An edit takes the key's lock; a read takes none.
    pub fn run(&self, address: Arc<Address>, request: Request, reply: Reply<Answer>) {
        let driver = self.driver.clone();
        if request.operation.is_edit() {
            lock::join(driver, address, Terms::default(), Work::Edit(request, reply));
        } else {
            RUNTIME.spawn_blocking(move || reply(driver.read(&address, &request)));
        }
    }

    /// Runs an edit under a lock that the caller has already taken on this key.
    pub fn run_held(&self, address: Arc<Address>, request: Request, reply: Reply<Answer>) {
        let driver = self.driver.clone();
        RUNTIME.spawn_blocking(move || {
            let mut aftermath = Aftermath::default();
            let answers = driver.edit(&address, &[request], &|| lock::verify_if_held(&address), &mut aftermath);
            reply(answers.and_then(|mut answers| driver.directory.settle(&mut aftermath).and(answers.remove(0))));
        });
    }

    pub fn has_log(&self, address: Arc<Address>, reply: Reply<Answer>) {
        let driver = self.driver.clone();
        RUNTIME.spawn_blocking(move || reply(driver.has_log(&address).map(Answer::json)));
    }

    pub fn lock(&self, address: Arc<Address>, terms: Terms, reply: Reply<Hold>) {
        lock::join(self.driver.clone(), address, terms, Work::Hold(reply));
    }

    pub fn unlock(mut hold: Hold, reply: Reply<()>) {
        RUNTIME.spawn_blocking(move || reply(hold.release()));
    }

    /// Drops this directory's cached documents. The store stays usable.
    pub fn close(&self) {
        cache::forget_directory(&self.driver.directory.path);
    }
}
