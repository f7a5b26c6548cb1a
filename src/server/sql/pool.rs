//! Connections, each lent to one operation at a time.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Dialect, Source};
use super::link::Link;
use crate::server::backend::{LONGEST_IDLE, TIMEOUT};
use crate::{Error, Result};

const SERVER_CONNECTIONS: u32 = 8;

/// Every store on one SQLite file shares one connection, however its path was spelled.
static SQLITE_POOLS: LazyLock<Mutex<HashMap<PathBuf, Weak<Pool>>>> = LazyLock::new(Mutex::default);

pub struct Pool {
    pub source: Source,
    size: u32,
    permits: Semaphore,
    pub(super) idle: Mutex<Vec<(Connection, Instant)>>,
}

impl Pool {
    pub fn new(source: Source) -> Arc<Self> {
        let with_size = |source, size: u32| {
            Arc::new(Self { source, size, permits: Semaphore::new(size as usize), idle: Mutex::default() })
        };
        let Source::Sqlite(path) = &source else { return with_size(source, SERVER_CONNECTIONS) };
        let path = real_path(path);
        let mut pools = SQLITE_POOLS.lock();
        pools.retain(|_, pool| pool.strong_count() > 0);
        let pool =
            pools.get(&path).and_then(Weak::upgrade).unwrap_or_else(|| with_size(Source::Sqlite(path.clone()), 1));
        pools.insert(path, Arc::downgrade(&pool));
        pool
    }

    pub async fn lend(&self) -> Result<Link<'_>> {
        let deadline = Instant::now() + TIMEOUT;
        let lend = async {
            let permit = self.permits.acquire().await.map_err(|_| self.timed_out(false))?;
            let connection = match self.reuse() {
                Some(idle) => idle,
                None => (self.source.connect().await?, Instant::now()),
            };
            Ok(Link::new(self, connection, deadline, permit))
        };
        timeout_at(deadline, lend).await.unwrap_or_else(|_| Err(self.timed_out(false)))
    }

    /// Waits for the operations in flight.
    pub async fn close(&self) {
        let _all = self.permits.acquire_many(self.size).await;
        self.idle.lock().clear();
    }

    fn reuse(&self) -> Option<(Connection, Instant)> {
        let mut idle = self.idle.lock();
        let never_expires = self.source.dialect() == Dialect::Sqlite;
        idle.retain(|(connection, since)| never_expires || !connection.is_closed() && since.elapsed() < LONGEST_IDLE);
        idle.pop()
    }

    pub(super) fn timed_out(&self, may_have_applied: bool) -> Error {
        let cause = if self.source.dialect() == Dialect::Sqlite { "still locked after" } else { "no answer in" };
        Error::Unavailable { detail: format!("{}: {cause} {TIMEOUT:?}", self.source.name()), may_have_applied }
    }
}

/// The path with its links resolved, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let through_parent = || Some(real_path(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(through_parent).unwrap_or_else(|| path.to_owned())
}
