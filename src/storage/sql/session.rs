//! One operation's statements and transactions, on whichever database.

use async_trait::async_trait;

use super::rows::{Rows, Scan};
use super::statement::Statement;
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::{Attempt, Failure};
use crate::storage::server::token::LockToken;

/// A lock that a commit depends on.
pub struct Fence<'a> {
    pub token: &'a LockToken,
    /// `FROM … WHERE …`, which finds the lock's row while the token holds it.
    pub own_row: Statement,
}

/// Shows whether a commit that got no answer was applied.
pub struct Evidence {
    /// They must wait for the transaction if it is still open.
    pub statements: Vec<Statement>,
    pub judge: Box<dyn Fn(Vec<Rows>) -> Fate + Send + Sync>,
}

#[derive(Default)]
pub struct Commit<'a> {
    /// Opens the transaction, in place of the driver's own statements.
    pub begin: Option<Statement>,
    pub writes: Vec<Statement>,
    pub fences: Vec<Fence<'a>>,
    /// Deletes the row of a fence, once that has been checked.
    pub release: Option<Statement>,
    pub evidence: Option<Evidence>,
}

/// A transaction that is still open when the operation ends is rolled back.
#[async_trait]
pub trait SqlSession: Send {
    /// Runs statements in order, in one round trip. Outside a transaction, each must be safe to repeat.
    async fn exchange(&mut self, statements: &[Statement], scan: Option<Scan<'_>>) -> Attempt<Vec<Rows>>;

    /// Opens a transaction in which each statement sees all that was committed before it, and runs these.
    async fn begin(&mut self, statements: Vec<Statement>) -> Attempt<Vec<Rows>>;

    /// Runs the writes and commits, if every fence holds. With no transaction open, it makes one.
    async fn commit(&mut self, commit: Commit<'_>) -> Attempt<()>;

    /// Runs the statements and commits, in one round trip, and gives their results. With no transaction open, it
    /// makes one. If it gets no answer it fails at once as `InDoubt`, though the commit can land until its deadline.
    async fn transact(&mut self, statements: Vec<Statement>) -> Attempt<Vec<Rows>>;

    async fn roll_back(&mut self) -> Attempt<()>;

    /// Has the server keep the plans of the statements that follow. One may then fail once, after a table is altered.
    fn prepare_statements(&mut self) {}

    /// Whether a commit whose answer is lost can only be settled by its `Evidence`.
    fn needs_evidence(&self) -> bool;

    /// Commits a transaction that is safe to repeat, so that a lost answer only means another attempt.
    async fn commit_repeatable(&mut self, writes: Vec<Statement>) -> Attempt<()> {
        match self.commit(Commit { writes, ..Commit::default() }).await {
            Err(Failure::InDoubt(cause)) => Err(Failure::Interrupted(cause)),
            outcome => outcome,
        }
    }

    async fn run(&mut self, statements: &[Statement]) -> Attempt<Vec<Rows>> {
        self.exchange(statements, None).await
    }

    async fn one(&mut self, statement: Statement) -> Attempt<Rows> {
        Ok(self.run(&[statement]).await?.remove(0))
    }
}

/// The results of an exchange of `N` statements.
pub fn each<const N: usize>(results: Vec<Rows>) -> [Rows; N] {
    let mut results = results.into_iter();
    std::array::from_fn(|_| results.next().unwrap_or_default())
}
