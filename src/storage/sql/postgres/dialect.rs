use super::listening::CHANNEL;
use crate::storage::sql::dialect::{AroundLockAndRead, ColumnTypes, Dialect, EditLock};
use crate::storage::sql::network::IDLE_TRANSACTION_SECONDS;
use crate::storage::sql::predicted::{self, CommitOf};
use crate::storage::sql::queue::QueueDialect;
use crate::storage::sql::rows::Rows;
use crate::storage::sql::statement::{Statement, statement};
use crate::storage::sql::tables::Table;

pub const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::int8";

/// The planner plans for a thread of average length, and would then sort a long one to find its last page.
const USE_INDEXES: &str = "SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off; SET LOCAL jit = off";

/// To be selected. With `synchronous_commit = off` the server would acknowledge a commit that a crash can still undo.
pub const SYNC_THE_COMMIT: &str =
    "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END";

/// Opens the transaction of one of a turn's requests, with one `setting` more. Its statements find their rows by key,
/// so one plan serves for any values.
pub fn begin_for_turn(setting: &str) -> Statement {
    statement!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; {USE_INDEXES}; SET LOCAL plan_cache_mode = force_generic_plan;
         SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'; SET LOCAL {setting}"
    )
}

pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn for_queues(&self) -> QueueDialect {
        QueueDialect::Postgres
    }

    fn announce(&self, topic: &str) -> Option<Statement> {
        const LONGEST_PAYLOAD: usize = 7999;
        (topic.len() <= LONGEST_PAYLOAD).then(|| statement!("SELECT 1 FROM pg_notify('{CHANNEL}', ?)", topic))
    }

    fn edit_lock(&self) -> EditLock {
        EditLock::UncommittedRow
    }

    fn predicted_commit(&self) -> Option<CommitOf> {
        Some(predicted::postgres::commit)
    }

    fn describe(&self, table: &Table) -> Statement {
        statement!(
            "SELECT attname, format_type(atttypid, atttypmod), NULL FROM pg_attribute
             WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped",
            table.to_string().replace('`', "\"")
        )
    }

    fn select_own_index(&self, threads: &Table) -> Statement {
        let index = Table { name: threads.address_index(), ..threads.clone() };
        statement!("SELECT 1 WHERE to_regclass(?) IS NOT NULL", index.to_string().replace('`', "\""))
    }

    fn select_features(&self) -> Statement {
        statement!("SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)")
    }

    fn column_types(&self, lz4: Rows) -> ColumnTypes {
        ColumnTypes {
            id: "bigserial PRIMARY KEY",
            reference: "bigint",
            text: "varchar(255)",
            key: r#"varchar(255) COLLATE "C""#,
            // LZ4 compresses a long value several times faster than the default does.
            json: if lz4.is_empty() { "json" } else { "json COMPRESSION lz4" },
            instant: "timestamp(0)",
            wall_time: "timestamp(0)",
            table_options: String::new(),
            has_inline_indexes: false,
        }
    }

    /// Two IF NOT EXISTS at once can still collide.
    fn lock_for_creation(&self) -> Option<Statement> {
        Some(statement!("SELECT 1 FROM pg_advisory_xact_lock(7304916580)"))
    }

    fn now(&self) -> Option<&'static str> {
        Some(NOW)
    }

    /// A `timestamptz` takes a time that has no zone as one in the session's zone, and the driver reads it in UTC.
    fn wall_time_cast(&self, column_type: &str) -> &'static str {
        if column_type.ends_with(" with time zone") { "::timestamp" } else { "" }
    }

    fn payload_text(&self) -> &'static str {
        "payload::text"
    }

    /// A select that stops early can still look costly to the planner, and compiling it takes longer than running it.
    fn without_jit(&self) -> (Vec<Statement>, Vec<Statement>) {
        (vec![statement!("BEGIN"), statement!("SELECT set_config('jit', 'off', true)")], vec![statement!("COMMIT")])
    }

    fn index_hints(&self) -> (Vec<Statement>, Vec<Statement>) {
        (vec![statement!("BEGIN; {USE_INDEXES}")], vec![statement!("COMMIT")])
    }

    /// The commit does not wait for the disk. A crash can then take the lock back, but a turn's first write tests the
    /// lock, and makes it durable with itself.
    fn around_lock_and_read(&self) -> Option<AroundLockAndRead> {
        let begin = begin_for_turn("synchronous_commit = off");
        let begin_sql = &begin.sql;
        // As one statement, so that a pooler never sees the connection idle between the two transactions.
        let commit_and_begin = statement!("COMMIT; {begin_sql}");
        Some(AroundLockAndRead {
            before: vec![begin],
            between: vec![commit_and_begin],
            after: vec![statement!("COMMIT")],
        })
    }
}
