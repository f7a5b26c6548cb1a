//! Everything in which the three databases' SQL differs. The defaults are what two of them share.

use super::predicted::CommitOf;
use super::queue::QueueDialect;
use super::rows::Rows;
use super::statement::{Parameter, Statement, statement};
use super::tables::Table;
use crate::time::Millis;

/// How an edit takes its key's lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EditLock {
    /// A transaction has the whole file, so seeing no lock row is as good as inserting one.
    WholeFile,
    /// It inserts the lock row and deletes it before the commit. Peers that insert theirs wait for it.
    UncommittedRow,
    /// InnoDB deadlocks two inserts that wait behind a row which then goes, and may fail PHP's. So where
    /// PHP contends too, the row is committed first; and a lock is only inserted after a read shows it free.
    CommittedRow,
}

/// The words for the columns of the tables that we create.
pub struct ColumnTypes {
    pub id: &'static str,
    pub reference: &'static str,
    pub text: &'static str,
    /// A text whose index can find a prefix.
    pub key: &'static str,
    pub json: &'static str,
    /// Holds an instant, by the database's clock.
    pub instant: &'static str,
    /// Holds a date and a time of day, in no zone.
    pub wall_time: &'static str,
    pub table_options: String,
    /// MySQL has no CREATE INDEX IF NOT EXISTS, and the others have no index inside a table.
    pub has_inline_indexes: bool,
}

/// The statements that surround the insert of a lock and the reads that follow it.
///
/// A lock that is not committed cannot expire, and a reader may vanish while a long thread is being sent. So the insert
/// must commit before the reads. Each read must see all that was committed before the insert, and use its index.
#[derive(Default)]
pub struct AroundLockAndRead {
    pub before: Vec<Statement>,
    pub between: Vec<Statement>,
    pub after: Vec<Statement>,
}

pub trait Dialect: Send + Sync {
    fn edit_lock(&self) -> EditLock;

    /// `None` if this database makes no predicted commits.
    fn predicted_commit(&self) -> Option<CommitOf> {
        None
    }

    fn for_queues(&self) -> QueueDialect;

    /// Wakes, at the commit, whoever waits for work on this topic. `None` if the server cannot.
    fn announce(&self, _topic: &str) -> Option<Statement> {
        None
    }

    /// Selects the name, type and collation of each column.
    fn describe(&self, table: &Table) -> Statement;

    /// Selects a row if the threads table has the index that only our own definition of it has.
    fn select_own_index(&self, threads: &Table) -> Statement;

    /// Selects what `column_types` needs to know about the server.
    fn select_features(&self) -> Statement;

    fn column_types(&self, features: Rows) -> ColumnTypes;

    /// Makes workers that create the tables at once take turns.
    fn lock_for_creation(&self) -> Option<Statement> {
        None
    }

    /// The server's time in epoch milliseconds, as an expression. `None` if there is no server.
    fn now(&self) -> Option<&'static str>;

    /// The latest time that a column holds.
    fn latest_time(&self) -> Millis {
        const END_OF_9998: Millis = 253_370_678_400e3;
        END_OF_9998
    }

    /// Whether the server converts a column of this type between its session's zone and UTC.
    fn converts_zones(&self, _column_type: &str) -> bool {
        false
    }

    /// Goes after a time column of this type, so that it reads back as the wall time that was written to it.
    fn wall_time_cast(&self, _column_type: &str) -> &'static str {
        ""
    }

    /// How many seconds PHP's session, which keeps the server's default zone, is ahead of UTC now.
    fn default_zone_offset(&self) -> &'static str {
        "0"
    }

    /// Locks the rows that a SELECT finds.
    fn for_update(&self) -> &'static str {
        "FOR UPDATE"
    }

    /// Makes an INSERT change no row when a unique key is taken. `column` is any of the table's.
    fn unless_present(&self, _column: &str) -> String {
        "ON CONFLICT DO NOTHING".into()
    }

    /// Makes an INSERT into the state table replace the row that has its key.
    fn or_replace_value(&self) -> &'static str {
        "ON CONFLICT (`key`) DO UPDATE SET payload = excluded.payload, expires_at = excluded.expires_at,
         updated_at = excluded.updated_at"
    }

    /// The payload column, as something that LIKE accepts.
    fn payload_text(&self) -> &'static str {
        "payload"
    }

    /// A condition that every key with this prefix meets. It may ignore case.
    fn key_starts_with(&self, prefix: &str) -> Statement {
        let pattern = prefix.replace('!', "!!").replace('%', "!%").replace('_', "!_") + "%";
        statement!("`key` LIKE ? ESCAPE '!'", pattern)
    }

    /// Statements to go before and after reads of a thread, so that they use its index.
    fn index_hints(&self) -> (Vec<Statement>, Vec<Statement>) {
        (Vec::new(), Vec::new())
    }

    /// `None` if a lock cannot be taken in the same exchange as a read.
    fn around_lock_and_read(&self) -> Option<AroundLockAndRead> {
        None
    }

    /// Statements to go before and after a select, so that the server does not compile it to machine code.
    fn without_jit(&self) -> (Vec<Statement>, Vec<Statement>) {
        (Vec::new(), Vec::new())
    }

    /// Whether a page of messages is found by sorting the rows' keys alone.
    fn pages_by_key(&self, _is_from_end: bool, _payload_type: &str) -> bool {
        false
    }

    /// An id that is no integer, as an integer column would store it unchanged.
    fn text_in_integer_column(&self, _id: &str) -> Option<Parameter> {
        None
    }
}
