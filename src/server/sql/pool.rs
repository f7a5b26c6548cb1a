//! Connections, each lent to one operation at a time and under one deadline.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Dialect, Fault, Outcome, Source, Statement, statement};
use crate::server::backend::{LONGEST_IDLE, TIMEOUT, TRUSTED_IDLE};
use crate::{Error, Result};

const SERVER_CONNECTIONS: u32 = 8;

/// Every store on one SQLite file shares one connection, however its path was spelled.
static SQLITE_POOLS: LazyLock<Mutex<HashMap<PathBuf, Weak<Pool>>>> = LazyLock::new(Mutex::default);

pub struct Pool {
    pub source: Source,
    size: u32,
    permits: Semaphore,
    idle: Mutex<Vec<(Connection, Instant)>>,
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
            let (connection, last_heard) = match self.reuse() {
                Some(idle) => idle,
                None => (self.source.connect().await?, Instant::now()),
            };
            Ok(Link {
                pool: self,
                connection: Some(connection),
                last_heard,
                deadline,
                unsettled: false,
                _permit: permit,
            })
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

    fn timed_out(&self, may_have_applied: bool) -> Error {
        let cause = if self.source.dialect() == Dialect::Sqlite { "still locked after" } else { "no answer in" };
        Error::Unavailable { detail: format!("{}: {cause} {TIMEOUT:?}", self.source.name()), may_have_applied }
    }
}

/// The path with its links resolved, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let through_parent = || Some(real_path(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(through_parent).unwrap_or_else(|| path.to_owned())
}

/// A lent connection. Dropping it in a transaction rolls that back.
pub struct Link<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
    last_heard: Instant,
    deadline: Instant,
    /// A transaction is open, or a statement's fate is unknown.
    unsettled: bool,
    _permit: SemaphorePermit<'a>,
}

impl Link<'_> {
    /// Statements that may safely be repeated, or that are inside a transaction.
    pub async fn run(&mut self, statements: &[Statement]) -> Result<Vec<Outcome>> {
        self.exchange(statements, false).await
    }

    /// PostgreSQL plans for a thread of average length, and would then sort a long one to find its last page.
    pub async fn read_by_index(&mut self, selects: Vec<Statement>) -> Result<Vec<Outcome>> {
        if self.pool.source.dialect() != Dialect::Postgres {
            return self.run(&selects).await;
        }
        let plan = statement!(
            "SELECT set_config('enable_bitmapscan', 'off', true), set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
        );
        let all = [vec![statement!("BEGIN"), plan], selects, vec![statement!("COMMIT")]].concat();
        Ok(self.run(&all).await?.drain(2..all.len() - 1).collect())
    }

    pub async fn one(&mut self, statement: Statement) -> Result<Outcome> {
        Ok(self.run(&[statement]).await?.remove(0))
    }

    /// One write that commits by itself.
    pub async fn write(&mut self, statement: Statement) -> Result<Outcome> {
        // PostgreSQL's driver notices a closed connection by itself.
        if self.pool.source.dialect() == Dialect::MySql && self.last_heard.elapsed() > TRUSTED_IDLE {
            self.one(statement!("SELECT 1")).await?;
        }
        Ok(self.exchange(&[statement], true).await?.remove(0))
    }

    /// Opens a transaction in which each statement sees all that was committed before it.
    pub async fn begin(&mut self, statements: Vec<Statement>) -> Result<Vec<Outcome>> {
        let mut all = match self.pool.source.dialect() {
            Dialect::Sqlite => vec![statement!("BEGIN IMMEDIATE")],
            Dialect::MySql => vec![statement!("START TRANSACTION")],
            // Otherwise a worker that stopped in here would hold up everyone.
            Dialect::Postgres => vec![
                statement!("BEGIN ISOLATION LEVEL READ COMMITTED"),
                statement!("SET LOCAL idle_in_transaction_session_timeout = '30s'"),
            ],
        };
        let opening = all.len();
        all.extend(statements);
        self.unsettled = true;
        Ok(self.run(&all).await?.split_off(opening))
    }

    pub async fn commit(&mut self, mut statements: Vec<Statement>) -> Result<()> {
        statements.push(statement!("COMMIT"));
        self.exchange(&statements, true).await?;
        self.unsettled = false;
        Ok(())
    }

    pub async fn roll_back(&mut self) -> Result<()> {
        self.one(statement!("ROLLBACK")).await?;
        self.unsettled = false;
        Ok(())
    }

    async fn exchange(&mut self, statements: &[Statement], last_commits: bool) -> Result<Vec<Outcome>> {
        let connection = self.connection.as_mut().ok_or_else(|| self.pool.timed_out(false))?;
        let in_transaction = std::mem::replace(&mut self.unsettled, true);
        let mut sent = 0;
        let outcome = timeout_at(self.deadline, connection.run(&self.pool.source, statements, &mut sent)).await;
        // SQLite can only be cut off while it waits, which is before its commit.
        let may_have_applied =
            last_commits && sent == statements.len() && self.pool.source.dialect() != Dialect::Sqlite;
        match outcome {
            Ok(Ok(outcomes)) => {
                self.unsettled = in_transaction;
                self.last_heard = Instant::now();
                Ok(outcomes)
            }
            Ok(Err(Fault::Broken(Error::Unavailable { detail, .. }))) => {
                // What broke this connection has most likely broken the idle ones.
                self.pool.idle.lock().clear();
                Err(Error::Unavailable { detail, may_have_applied })
            }
            Ok(Err(fault)) => {
                // MySQL has rolled its victim back, so that connection is fit for the next try.
                self.unsettled = !matches!((&fault, self.pool.source.dialect()), (Fault::Deadlocked, Dialect::MySql));
                Err(fault.into_error(&self.pool.source.name()))
            }
            Err(_) => Err(self.pool.timed_out(may_have_applied)),
        }
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        let connection = self
            .connection
            .take()
            .and_then(|connection| if self.unsettled { connection.salvage() } else { Some(connection) });
        self.pool.idle.lock().extend(connection.map(|connection| (connection, self.last_heard)));
    }
}
