//! The pieces that the queues' statements are made of.

use std::collections::BTreeSet;

use super::dialect::QueueDialect;
use crate::rules::queue::{Claim, Job, SortKey, Stage, Status};
use crate::storage::sql::dialect::Dialect;
use crate::storage::sql::rows::{FromRow, Row};
use crate::storage::sql::statement::{Statement, statement};
use crate::storage::sql::tables::Table;

pub const READY: u8 = Stage::Ready as u8;
pub const DELAYED: u8 = Stage::Delayed as u8;
pub const CLAIMED: u8 = Stage::Claimed as u8;
pub const WAITING: u8 = Stage::Waiting as u8;

/// What `Job::from_row` reads.
pub const JOB_COLUMNS: &str = "id, seq, payload, priority, attempts, backoff_ms, group_key, run_at, stage, sort_key, claim, spent, lapsed, result, error";

/// What an add writes.
pub const ADDED_COLUMNS: &str = "queue, id, payload, priority, attempts, backoff_ms, group_key, run_at, stage, sort_key, spent, lapsed, result, error";

impl FromRow for Job {
    fn from_row(row: &mut Row) -> Self {
        Self {
            id: row.text(),
            seq: row.number().unwrap_or(0),
            payload: row.text(),
            priority: row.number().unwrap_or(0),
            attempts: row.number().unwrap_or(1),
            backoff_millis: row.number().unwrap_or(0),
            group: row.optional_text(),
            run_at: SortKey::Fixed(row.number().unwrap_or(0)),
            status: Status {
                stage: row.number().and_then(Stage::from_number).unwrap_or(Stage::Failed),
                sort_key: SortKey::Fixed(row.number().unwrap_or(0)),
                claim: Claim::parse(&row.text()),
                spent: row.number().unwrap_or(0),
                has_lapsed: row.number() == Some(1),
                result: row.optional_text(),
                error: row.optional_text(),
            },
        }
    }
}

/// One store's names and dialects.
pub struct Sql {
    pub general: &'static dyn Dialect,
    pub dialect: QueueDialect,
    pub jobs: Table,
    pub meta: Table,
}

impl Sql {
    /// Whoever gives groups their heads holds this row until the commit. Without it, an add could see a head
    /// that is finishing while the finish cannot yet see the added job, and the group would be left with no head.
    /// SQLite needs no lock, since it has only one writer at a time.
    pub fn lock_groups(&self, queue: &str) -> Option<Statement> {
        let (meta, on_taken_name) = (&self.meta, self.dialect.on_taken_name());
        (self.dialect != QueueDialect::Sqlite).then(|| {
            statement!(
                "INSERT INTO {meta} (name, value) VALUES (?, 0) {on_taken_name} value = 0",
                format!("groups:{queue}")
            )
        })
    }

    /// The assignments that make a waiting job the head of its group.
    pub fn become_head(&self) -> String {
        let now = self.dialect.now();
        format!(
            "stage = CASE WHEN run_at > {now} THEN {DELAYED} ELSE {READY} END,
             sort_key = CASE WHEN run_at > {now} THEN run_at ELSE -priority END"
        )
    }
}

/// Each group once.
pub fn distinct<'a>(groups: impl IntoIterator<Item = Option<&'a str>>) -> Vec<&'a str> {
    groups.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect()
}
