//! Group commit. Operations that are ready at the same time share one transaction, and so one sync; each
//! has a savepoint in it, so that one which fails takes back only its own writes.

use std::sync::Arc;

use tokio::sync::SetOnce;

use super::{Sqlite, failure};
use crate::server::sql::connection::statement;
use crate::{Error, Result};

/// How a group's transaction ended. Until then, nothing that was read or written in it may be acknowledged.
pub type Verdict = Arc<SetOnce<Result<()>>>;

pub struct Group {
    verdict: Verdict,
    /// Whether any operation has kept its writes. The first needs no savepoint.
    has_members: bool,
    in_savepoint: bool,
}

impl Sqlite {
    pub async fn begin(&mut self) -> Result<()> {
        if self.group.is_none() {
            self.one(&statement!("BEGIN IMMEDIATE")).await?;
            self.group = Some(Group { verdict: Verdict::default(), has_members: false, in_savepoint: false });
            return Ok(());
        }
        self.execute("SAVEPOINT own")?;
        self.group.iter_mut().for_each(|group| group.in_savepoint = true);
        Ok(())
    }

    /// Leaves the operation's writes to the group. Says whether it is the first, which must see to the commit.
    pub fn keep(&mut self) -> Result<bool> {
        if self.group.as_ref().is_some_and(|group| group.in_savepoint) {
            self.execute("RELEASE own")?;
        }
        Ok(self.group.as_mut().is_some_and(|group| {
            group.in_savepoint = false;
            !std::mem::replace(&mut group.has_members, true)
        }))
    }

    /// Takes back the operation's writes. If SQLite rolls back more than those, as it may when the disk is
    /// full, every member is told that it wrote nothing, and so tries again.
    pub fn undo(&mut self) -> Result<()> {
        let Some(group) = &mut self.group else { return Ok(()) };
        let (has_members, in_savepoint) = (group.has_members, std::mem::take(&mut group.in_savepoint));
        let others_stand = has_members
            && self.is_in_transaction()
            && (!in_savepoint || self.execute("ROLLBACK TO own").and_then(|()| self.execute("RELEASE own")).is_ok());
        if others_stand {
            return Ok(());
        }
        let detail = format!("sqlite:{}: a transaction that several calls shared was rolled back", self.path.display());
        let lost = Err(Error::Unavailable { detail, may_have_applied: false });
        self.end_group(lost.clone());
        if has_members || self.is_stuck() { lost } else { Ok(()) }
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.group.as_ref().map(|group| group.verdict.clone())
    }

    /// If this is cut off while it waits for readers, the group is still open.
    pub async fn commit_group(&mut self) {
        if self.group.is_some() {
            let committed = self.one(&statement!("COMMIT")).await;
            self.end_group(committed.map(drop));
        }
    }

    /// Rolls back whatever is not committed, and tells the members.
    pub fn end_group(&mut self, outcome: Result<()>) {
        if self.is_in_transaction() {
            _ = self.execute("ROLLBACK");
        }
        if let Some(group) = self.group.take() {
            _ = group.verdict.set(outcome);
        }
    }

    /// A connection whose rollback failed is of no more use.
    pub fn is_stuck(&self) -> bool {
        self.group.is_none() && self.is_in_transaction()
    }

    fn is_in_transaction(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| !connection.is_autocommit())
    }

    /// For statements that never wait for another connection.
    fn execute(&self, sql: &str) -> Result<()> {
        let connection = self.connection.as_ref().ok_or(rusqlite::Error::InvalidQuery);
        let done = connection.and_then(|connection| connection.prepare_cached(sql)?.execute([]));
        done.map(drop).map_err(|error| failure(&self.path, &error))
    }
}
