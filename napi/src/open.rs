//! The constructors of the native stores.

use napi::bindgen_prelude::Either;
use napi_derive::napi;
use prism_harness::storage::file::{self, FileStore, LockForm};
#[cfg(feature = "servers")]
use prism_harness::storage::{redis, sql};

use crate::errors::Failure;
use crate::store::Store;

pub(crate) fn opened(
    store: prism_harness::Result<impl prism_harness::storage::store::Store + 'static>,
) -> Either<Store, Failure> {
    match store {
        Ok(store) => Either::A(Store::new(store)),
        Err(error) => Either::B(error.into()),
    }
}

#[napi(catch_unwind)]
pub fn open_file_store(directory: String, sync: bool, logs: bool, lock_directories: bool) -> Either<Store, Failure> {
    let locks = if lock_directories { LockForm::Directory } else { LockForm::File };
    opened(FileStore::open(directory.into(), file::Options { sync, logs, locks }))
}

#[cfg(feature = "servers")]
#[napi(object, object_to_js = false, use_nullable = true)]
pub struct DatabaseOptions {
    pub table: String,
    pub prefix: String,
    pub schema: Option<String>,
    pub timezone: Option<String>,
    pub create_tables: bool,
    pub connections: Option<f64>,
}

#[cfg(feature = "servers")]
#[napi(catch_unwind)]
pub fn open_database_store(url: String, options: DatabaseOptions) -> Either<Store, Failure> {
    let DatabaseOptions { table, prefix, schema, timezone, create_tables, connections } = options;
    let connections = connections.map(|count| count as usize);
    opened(sql::open(&url, &sql::DatabaseOptions { table, prefix, schema, timezone, create_tables, connections }))
}

#[cfg(feature = "servers")]
#[napi(catch_unwind)]
pub fn open_redis_store(url: String, prefix: String, durable: bool) -> Either<Store, Failure> {
    opened(redis::open(&url, &redis::RedisOptions { prefix, durable }))
}

#[napi(catch_unwind)]
pub fn set_cache_limit(bytes: f64) {
    file::set_cache_limit(bytes as usize);
}
