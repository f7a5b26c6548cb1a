//! What a database server's driver does.

use async_trait::async_trait;

use crate::Error;
use crate::storage::server::backend::OnWakeup;
use crate::storage::server::failure::{Failure, TIMEOUT};
use crate::storage::sql::rows::{Rows, Sink};
use crate::storage::sql::session::Evidence;
use crate::storage::sql::statement::Statement;
use crate::time::Millis;

/// The server ends a transaction that has been silent for this long, since it would hold up everyone.
/// By then we have given up on it too.
pub const IDLE_TRANSACTION_SECONDS: u64 = TIMEOUT.as_secs();

/// Why a statement or a login failed. Each text names the server.
#[derive(Debug)]
pub enum Fault {
    /// The connection broke, so the fate of what was sent is unknown.
    Broken(String),
    /// The server takes no writes. It may have been the primary when this connection was made.
    ReadOnly(String),
    /// The server allows no more connections.
    Full(String),
    Deadlock(String),
    /// A statement that tests a condition, such as that of `Driver::assert_held`, found it false.
    Assertion(String),
    Refused(Error),
}

impl From<Fault> for Failure {
    /// For statements that wrote nothing, or are safe to repeat.
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Broken(cause) | Fault::ReadOnly(cause) | Fault::Full(cause) => Self::Interrupted(cause),
            Fault::Deadlock(cause) => Self::Deadlock(cause),
            Fault::Assertion(detail) => Self::Final(Error::ServerRefused { detail }),
            Fault::Refused(error) => Self::Final(error),
        }
    }
}

pub struct FaultAt {
    /// The index of the first statement that failed. None after it took effect.
    pub statement: usize,
    pub fault: Fault,
}

#[async_trait]
pub trait Connection: Send {
    /// Runs statements in order, in one round trip.
    async fn run(&mut self, statements: &[Statement], sinks: &mut [Sink<'_>]) -> Result<(), FaultAt>;

    /// As `run`, for statements that will be run again and again. After a table has been altered, it may fail once.
    async fn run_prepared(&mut self, statements: &[Statement], sinks: &mut [Sink<'_>]) -> Result<(), FaultAt> {
        self.run(statements, sinks).await
    }

    /// `None` if the driver only finds out by using the connection.
    fn is_closed(&self) -> Option<bool>;
}

#[async_trait]
pub trait Driver: Send + Sync {
    /// The server, for people.
    fn name(&self) -> &str;

    async fn connect(&self) -> Result<Box<dyn Connection>, Fault>;

    /// As `Backend::listen`.
    async fn listen(&self, _wake: OnWakeup<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Opens a transaction that the server ends if it goes silent.
    fn begin(&self) -> Vec<Statement>;

    /// Fails unless `FROM … WHERE …` finds a row, and keeps that row from being deleted until the commit.
    fn assert_held(&self, own_row: Statement) -> Statement;

    /// Commits, or fails if the server's clock has reached `deadline`. The server must receive the test
    /// and the commit together, so that no delay can come between them.
    fn commit_before(&self, deadline: Millis) -> Vec<Statement>;

    fn roll_back(&self) -> Vec<Statement>;

    /// How to ask what became of the transaction whose `begin` gave these results. `None` if the server
    /// cannot be asked.
    fn transaction_evidence(&self, begun: Vec<Rows>) -> Option<Evidence>;
}
