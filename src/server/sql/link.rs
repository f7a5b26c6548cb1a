//! Statements and transactions on one connection, under one deadline.

use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::connection::{Collector, Connection, Dialect, Fault, Outcome, Scan, Statement, statement};
use super::pool::Pool;
use crate::server::backend::TRUSTED_IDLE;
use crate::{Error, Result};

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

impl<'a> Link<'a> {
    pub(super) fn new(
        pool: &'a Pool,
        (connection, last_heard): (Connection, Instant),
        deadline: Instant,
        permit: SemaphorePermit<'a>,
    ) -> Self {
        Self { pool, connection: Some(connection), last_heard, deadline, unsettled: false, _permit: permit }
    }

    /// Statements that may safely be repeated, or that are inside a transaction.
    pub async fn run(&mut self, statements: &[Statement]) -> Result<Vec<Outcome>> {
        self.exchange(statements, false, None).await
    }

    /// PostgreSQL plans for a thread of average length, and would then sort a long one to find its last page.
    pub async fn read_by_index(&mut self, selects: Vec<Statement>, scan: Option<Scan<'_>>) -> Result<Vec<Outcome>> {
        if self.pool.source.dialect() != Dialect::Postgres {
            return self.exchange(&selects, false, scan).await;
        }
        let plan = statement!(
            "SELECT set_config('enable_bitmapscan', 'off', true), set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
        );
        let all = [vec![statement!("BEGIN"), plan], selects, vec![statement!("COMMIT")]].concat();
        let scan = scan.map(|scan| Scan { statement: scan.statement + 2, ..scan });
        Ok(self.exchange(&all, false, scan).await?.drain(2..all.len() - 1).collect())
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
        Ok(self.exchange(&[statement], true, None).await?.remove(0))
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
        self.exchange(&statements, true, None).await?;
        self.unsettled = false;
        Ok(())
    }

    pub async fn roll_back(&mut self) -> Result<()> {
        self.one(statement!("ROLLBACK")).await?;
        self.unsettled = false;
        Ok(())
    }

    async fn exchange(
        &mut self,
        statements: &[Statement],
        last_commits: bool,
        scan: Option<Scan<'_>>,
    ) -> Result<Vec<Outcome>> {
        let connection = self.connection.as_mut().ok_or_else(|| self.pool.timed_out(false))?;
        let in_transaction = std::mem::replace(&mut self.unsettled, true);
        let (mut sent, mut collector) = (0, Collector::new(scan));
        let outcome =
            timeout_at(self.deadline, connection.run(&self.pool.source, statements, &mut sent, &mut collector)).await;
        // SQLite can only be cut off while it waits, which is before its commit.
        let may_have_applied =
            last_commits && sent == statements.len() && self.pool.source.dialect() != Dialect::Sqlite;
        match outcome {
            Ok(Ok(())) => {
                self.unsettled = in_transaction;
                self.last_heard = Instant::now();
                Ok(collector.outcomes)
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
