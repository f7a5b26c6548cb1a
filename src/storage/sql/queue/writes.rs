//! The writes that are the same on every database.

use super::dialect::{Index, QueueDialect};
use super::sql::{READY, Sql, distinct};
use super::transaction::Transaction;
use super::{postgres, row_by_row};
use crate::rules::queue::{ADMITTED, INCOMING, Job, Stage};
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::Attempt;
use crate::storage::server::queue::storage::{MOST_ADVANCED, Outlook, RECEIPT_LIFETIME_MILLIS, Receipt};
use crate::storage::sql::rows::{FromRow, Row};
use crate::storage::sql::session::{SqlSession, each};
use crate::storage::sql::statement::{Statement, statement};

/// A row that an `advance` has locked.
struct Due {
    key: String,
    group: Option<String>,
}

impl FromRow for Due {
    fn from_row(row: &mut Row) -> Self {
        Self { key: row.text(), group: row.optional_text() }
    }
}

impl Sql {
    pub async fn add(
        &self,
        session: &mut dyn SqlSession,
        queue: &str,
        new: &[Job],
        receipt: &Receipt,
    ) -> Attempt<usize> {
        // No answer is ever lost on SQLite.
        let needs_receipt = self.dialect != QueueDialect::Sqlite;
        if needs_receipt && receipt.is_first() {
            // Only a new name adds a row, so that is when the expired ones are removed.
            let (meta, now) = (&self.meta, self.dialect.now());
            session.one(statement!("DELETE FROM {meta} WHERE name LIKE 'add:%' AND expires_at < {now}")).await?;
        }
        let mut transaction = Transaction::without_plan_settings(session);
        transaction.push(needs_receipt.then(|| self.raise_receipt(receipt, receipt.number, "NULL")));
        let inserts = transaction.push(match self.dialect {
            QueueDialect::Postgres => vec![postgres::insert(self, queue, new)],
            _ => row_by_row::inserts(self, queue, new),
        });
        // An insert can wait for an app's transaction that has the same id, so the lock is taken after it.
        let groups = distinct(new.iter().map(|job| job.group.as_deref()));
        if !groups.is_empty() {
            transaction.push(self.dialect.plan_settings().into_iter().chain(self.lock_groups(queue)));
            self.hand_on(&mut transaction, queue, &groups).await?;
        }
        transaction.push(self.general.announce(queue));
        transaction.commit().await?;
        Ok(transaction.take(inserts).iter().map(|rows| rows.changed as usize).sum())
    }

    /// Stores `number` under the receipt's name, or `otherwise` if the stored number is not below the receipt's. The
    /// column refuses a NULL, so an add that gives that as `otherwise` fails if it has been shut out.
    fn raise_receipt(&self, receipt: &Receipt, number: i64, otherwise: &str) -> Statement {
        let (meta, on_taken_name, own) = (&self.meta, self.dialect.on_taken_name(), receipt.number);
        let expiry = format!("{} + {RECEIPT_LIFETIME_MILLIS}", self.dialect.now());
        statement!(
            "INSERT INTO {meta} (name, value, expires_at) VALUES (?, {number}, {expiry}) {on_taken_name}
             value = CASE WHEN {meta}.value < {own} THEN {number} ELSE {otherwise} END, expires_at = {expiry}",
            format!("add:{}", receipt.name)
        )
    }

    /// The first statement waits for the add if that is still open, and otherwise shuts it out.
    pub async fn fate(&self, session: &mut dyn SqlSession, receipt: &Receipt) -> Attempt<Fate> {
        let meta = &self.meta;
        let shut_out = self.raise_receipt(receipt, receipt.number + 1, &format!("{meta}.value"));
        let select = statement!("SELECT value FROM {meta} WHERE name = ?", format!("add:{}", receipt.name));
        let [_, stored] = each(session.transact(vec![shut_out, select]).await?);
        Ok(if stored.first() == Some(receipt.number) { Fate::Applied } else { Fate::Dead })
    }

    async fn hand_on(&self, transaction: &mut Transaction<'_>, queue: &str, groups: &[&str]) -> Attempt<()> {
        if self.dialect != QueueDialect::Postgres {
            return row_by_row::hand_on(transaction, self, queue, groups).await;
        }
        transaction.push([postgres::hand_on(self, queue, groups)]);
        Ok(())
    }

    pub async fn advance(&self, session: &mut dyn SqlSession, queue: &str, outlook: Outlook) -> Attempt<bool> {
        let (jobs, in_order) = (&self.jobs, self.dialect.through(&self.jobs, Index::Order));
        let (row_key, skip_locked) = (self.dialect.row_key(), self.dialect.skip_locked());
        let has_incoming = outlook.first_key(Stage::Waiting) == Some(INCOMING);
        let is_due = |stage| if stage == Stage::Waiting { has_incoming } else { outlook.is_due(stage) };

        let mut transaction = Transaction::new(session, self);
        transaction.push(self.lock_groups(queue).filter(|_| has_incoming));
        let (mut has_found, mut makes_work) = (false, false);
        for stage in
            [Stage::Waiting, Stage::Delayed, Stage::Done, Stage::Failed].into_iter().filter(|stage| is_due(*stage))
        {
            let (last_key, write) = match stage {
                Stage::Waiting => (INCOMING, statement!("UPDATE {jobs} SET sort_key = {ADMITTED}")),
                Stage::Delayed => (outlook.now, statement!("UPDATE {jobs} SET stage = {READY}, sort_key = -priority")),
                _ => (outlook.now, statement!("DELETE FROM {jobs}")),
            };
            let number = stage as u8;
            let select = statement!(
                "SELECT {row_key}, group_key FROM {in_order} WHERE queue = ? AND stage = {number} AND sort_key <= ?
                 ORDER BY sort_key, seq LIMIT {MOST_ADVANCED} {skip_locked}",
                queue,
                last_key
            );
            let due: Vec<Due> = transaction.select(select).await?.all().collect();
            if due.is_empty() {
                continue;
            }
            has_found = true;
            makes_work |= !stage.is_finished();
            let keys: Vec<_> = due.iter().map(|row| row.key.clone()).collect();
            transaction.push([self.dialect.where_rows(write, &keys)]);
            if stage == Stage::Waiting {
                self.hand_on(&mut transaction, queue, &distinct(due.iter().map(|row| row.group.as_deref()))).await?;
            }
        }
        transaction.push(self.general.announce(queue).filter(|_| makes_work));
        transaction.commit().await?;
        Ok(has_found)
    }

    pub async fn remove_group(&self, session: &mut dyn SqlSession, queue: &str, group: &str) -> Attempt<()> {
        let (jobs, unindexed_queue) = (&self.jobs, self.dialect.unindexed_queue());
        let mut statements = self.dialect.plan_settings();
        statements.extend(self.lock_groups(queue));
        statements.push(statement!("DELETE FROM {jobs} WHERE group_key = ? AND {unindexed_queue} = ?", group, queue));
        session.commit_repeatable(statements).await
    }
}
