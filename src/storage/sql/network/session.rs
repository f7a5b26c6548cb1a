//! One operation on a database server.
//!
//! A commit is one request: the writes, a test of each fence, a test of the deadline, and COMMIT. A test
//! that fails raises an error, which keeps the rest from running. If the request gets no answer, the
//! session asks on another connection what became of it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, timeout};

use super::driver::{Fault, FaultAt};
use super::pool::{Loan, Pool, Purpose};
use crate::storage::server::backend::TRUSTED_IDLE;
use crate::storage::server::doubt::{Fate, WRITE_WINDOW, WriteDeadline};
use crate::storage::server::failure::{Attempt, Failure, TIMEOUT, no_answer};
use crate::storage::sql::rows::{Rows, Scan, Sink};
use crate::storage::sql::session::{Commit, Evidence, SqlSession};
use crate::storage::sql::statement::{Statement, statement};

/// Dropping it without `finish` closes its connection, which is the one sure way to end a transaction.
pub struct NetworkSession {
    pool: Arc<Pool>,
    purpose: Purpose,
    loan: Option<Loan>,
    is_in_transaction: bool,
    /// How to ask the server about the open transaction.
    transaction_evidence: Option<Evidence>,
    /// How long a commit may take to reach the server.
    write_window: Duration,
    prepares: bool,
}

enum Unfinished {
    Failed(FaultAt),
    TimedOut,
}

impl NetworkSession {
    pub async fn open(pool: &Arc<Pool>, purpose: Purpose) -> Attempt<Self> {
        let loan = Some(pool.lend(purpose).await?);
        Ok(Self {
            pool: pool.clone(),
            purpose,
            loan,
            is_in_transaction: false,
            transaction_evidence: None,
            write_window: WRITE_WINDOW,
            prepares: false,
        })
    }

    pub fn with_write_window(self, write_window: Duration) -> Self {
        Self { write_window, ..self }
    }

    /// Gives the connection back.
    pub async fn finish(mut self) {
        if self.roll_back().await.is_ok()
            && let Some(loan) = self.loan.take()
        {
            self.pool.take_back(loan);
        }
    }

    /// The connection is taken out while the request runs, so that it is closed if the request is cut off.
    async fn send(
        &mut self,
        statements: &[Statement],
        scan: Option<Scan<'_>>,
    ) -> Attempt<Result<Vec<Rows>, Unfinished>> {
        let mut loan = match self.loan.take() {
            Some(loan) => loan,
            None => self.pool.lend(self.purpose).await?,
        };
        let mut sinks = Sink::for_each(statements, scan);
        let connection = &mut loan.pooled.connection;
        let running = if self.prepares {
            connection.run_prepared(statements, &mut sinks)
        } else {
            connection.run(statements, &mut sinks)
        };
        let outcome = match timeout(TIMEOUT, running).await {
            Ok(Ok(())) => Ok(sinks.into_iter().map(|sink| sink.rows).collect()),
            Ok(Err(fault)) => Err(Unfinished::Failed(fault)),
            Err(_) => Err(Unfinished::TimedOut),
        };
        let is_spent = matches!(
            outcome,
            Err(Unfinished::TimedOut | Unfinished::Failed(FaultAt { fault: Fault::Broken(_) | Fault::ReadOnly(_), .. }))
        );
        if is_spent {
            // Whatever has happened to this connection has most likely happened to the others.
            self.pool.replace_connections();
            self.is_in_transaction = false;
        } else {
            self.pool.note_answer();
            loan.pooled.last_heard = Instant::now();
            // The statements may have opened a transaction of their own, which the failure has left open.
            self.is_in_transaction |= outcome.is_err();
            self.loan = Some(loan);
        }
        Ok(outcome)
    }

    fn failure(&self, unfinished: Unfinished) -> Failure {
        match unfinished {
            Unfinished::Failed(FaultAt { fault, .. }) => fault.into(),
            Unfinished::TimedOut => Failure::TimedOut(no_answer(self.pool.driver.name())),
        }
    }

    /// The statements with which a request that commits must start.
    async fn begin_unless_open(&mut self, begin: Option<Statement>) -> Attempt<Vec<Statement>> {
        if self.is_in_transaction {
            return Ok(Vec::new());
        }
        self.test_idle_connection().await?;
        Ok(begin.map_or_else(|| self.pool.driver.begin(), |begin| vec![begin]))
    }

    /// A write on a connection that the server has closed would be in doubt for no reason.
    async fn test_idle_connection(&mut self) -> Attempt<()> {
        let may_be_closed = |loan: &Loan| {
            loan.pooled.connection.is_closed().is_none() && loan.pooled.last_heard.elapsed() > TRUSTED_IDLE
        };
        if self.loan.as_ref().is_none_or(may_be_closed) {
            self.one(statement!("SELECT 1")).await?;
        }
        Ok(())
    }
}

async fn settle(pool: &Arc<Pool>, deadline: WriteDeadline, cause: String, evidence: Option<Evidence>) -> Attempt<()> {
    let Some(evidence) = evidence else { return Err(deadline.wait_out(cause).await) };
    deadline.settle(cause, || look(pool, &evidence)).await
}

async fn look(pool: &Arc<Pool>, evidence: &Evidence) -> Attempt<Fate> {
    let mut session = NetworkSession::open(pool, Purpose::Work).await?;
    let results = session.run(&evidence.statements).await;
    session.finish().await;
    Ok((evidence.judge)(results?))
}

#[async_trait]
impl SqlSession for NetworkSession {
    async fn exchange(&mut self, statements: &[Statement], scan: Option<Scan<'_>>) -> Attempt<Vec<Rows>> {
        self.send(statements, scan).await?.map_err(|unfinished| self.failure(unfinished))
    }

    async fn begin(&mut self, statements: Vec<Statement>) -> Attempt<Vec<Rows>> {
        let opening = self.pool.driver.begin();
        let opening_count = opening.len();
        self.is_in_transaction = true;
        let mut begun = self.run(&opening.into_iter().chain(statements).collect::<Vec<_>>()).await?;
        let results = begun.split_off(opening_count);
        self.transaction_evidence = self.pool.driver.transaction_evidence(begun);
        Ok(results)
    }

    async fn commit(&mut self, Commit { begin, writes, fences, release, evidence }: Commit<'_>) -> Attempt<()> {
        let pool = self.pool.clone();
        let mut statements = self.begin_unless_open(begin).await?;
        statements.extend(writes);
        let first_fence = statements.len();
        statements.extend(fences.iter().map(|fence| pool.driver.assert_held(fence.own_row.clone())));
        statements.extend(release);
        let deadline = WriteDeadline::within(&pool.clock, self.write_window);
        statements.extend(pool.driver.commit_before(deadline.at));

        let evidence = self.transaction_evidence.take().or(evidence);
        self.is_in_transaction = false;
        match self.send(&statements, None).await? {
            Ok(_) => Ok(()),
            Err(Unfinished::Failed(FaultAt { fault: Fault::Broken(cause), .. })) => {
                settle(&pool, deadline, cause, evidence).await
            }
            Err(Unfinished::TimedOut) => settle(&pool, deadline, no_answer(pool.driver.name()), evidence).await,
            Err(Unfinished::Failed(FaultAt { fault: Fault::Assertion(_), statement })) if statement >= first_fence => {
                match fences.get(statement - first_fence) {
                    Some(fence) => Err(fence.token.lost().into()),
                    None => Err(Failure::too_late(pool.driver.name())),
                }
            }
            Err(unfinished) => Err(self.failure(unfinished)),
        }
    }

    async fn transact(&mut self, statements: Vec<Statement>) -> Attempt<Vec<Rows>> {
        let pool = self.pool.clone();
        let mut all = self.begin_unless_open(None).await?;
        let own = all.len()..all.len() + statements.len();
        all.extend(statements);
        all.extend(pool.driver.commit_before(WriteDeadline::from_now(&pool.clock).at));

        self.transaction_evidence = None;
        self.is_in_transaction = false;
        match self.send(&all, None).await? {
            Ok(mut results) => Ok(results.drain(own).collect()),
            Err(Unfinished::Failed(FaultAt { fault: Fault::Broken(cause), .. })) => Err(Failure::InDoubt(cause)),
            Err(Unfinished::TimedOut) => Err(Failure::InDoubt(no_answer(pool.driver.name()))),
            Err(Unfinished::Failed(FaultAt { fault: Fault::Assertion(_), statement })) if statement >= own.end => {
                Err(Failure::too_late(pool.driver.name()))
            }
            Err(unfinished) => Err(self.failure(unfinished)),
        }
    }

    async fn roll_back(&mut self) -> Attempt<()> {
        self.transaction_evidence = None;
        if self.is_in_transaction {
            self.is_in_transaction = false;
            self.run(&self.pool.driver.roll_back()).await?;
        }
        Ok(())
    }

    fn prepare_statements(&mut self) {
        self.prepares = true;
    }

    fn needs_evidence(&self) -> bool {
        self.transaction_evidence.is_none()
    }
}
