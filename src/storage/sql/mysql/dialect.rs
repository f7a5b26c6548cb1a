use crate::storage::sql::dialect::{AroundLockAndRead, ColumnTypes, Dialect, EditLock};
use crate::storage::sql::predicted::{self, CommitOf};
use crate::storage::sql::queue::QueueDialect;
use crate::storage::sql::rows::Rows;
use crate::storage::sql::statement::{Statement, statement};
use crate::storage::sql::tables::Table;
use crate::time::Millis;

/// Exact only because our sessions are in UTC.
pub const NOW: &str = "ROUND(UNIX_TIMESTAMP(NOW(3)) * 1000)";

pub struct MySqlDialect;

impl Dialect for MySqlDialect {
    fn for_queues(&self) -> QueueDialect {
        QueueDialect::MySql
    }

    fn edit_lock(&self) -> EditLock {
        EditLock::CommittedRow
    }

    fn predicted_commit(&self) -> Option<CommitOf> {
        Some(predicted::mysql::commit)
    }

    fn describe(&self, table: &Table) -> Statement {
        statement!(
            "SELECT column_name, column_type, collation_name FROM information_schema.columns
             WHERE table_schema = DATABASE() AND table_name = ?",
            table.name.as_str()
        )
    }

    /// An index with no name is named for its first column.
    fn select_own_index(&self, threads: &Table) -> Statement {
        statement!(
            "SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = ?
             AND index_name = 'participant_id' AND seq_in_index = 2 AND column_name = 'scope'",
            threads.name.as_str()
        )
    }

    fn select_features(&self) -> Statement {
        statement!("SELECT VERSION()")
    }

    fn column_types(&self, version: Rows) -> ColumnTypes {
        let is_mariadb = version.first::<String>().is_some_and(|version| version.contains("MariaDB"));
        // Under these collations, only identical texts are equal.
        let collation = if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        ColumnTypes {
            id: "bigint unsigned AUTO_INCREMENT PRIMARY KEY",
            reference: "bigint unsigned",
            text: "varchar(255)",
            key: "varchar(255)",
            json: "longtext",
            instant: "timestamp NULL",
            wall_time: "datetime",
            table_options: format!("ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {collation}"),
            has_inline_indexes: true,
        }
    }

    fn now(&self) -> Option<&'static str> {
        Some(NOW)
    }

    /// The day before a `timestamp` overflows.
    fn latest_time(&self) -> Millis {
        2_147_397_247e3
    }

    fn converts_zones(&self, column_type: &str) -> bool {
        column_type.starts_with("timestamp")
    }

    fn default_zone_offset(&self) -> &'static str {
        "TIMESTAMPDIFF(SECOND, NOW(), CONVERT_TZ(NOW(), '+00:00', @@global.time_zone))"
    }

    fn unless_present(&self, column: &str) -> String {
        format!("ON DUPLICATE KEY UPDATE `{column}` = `{column}`")
    }

    fn or_replace_value(&self) -> &'static str {
        "ON DUPLICATE KEY UPDATE payload = VALUES(payload), expires_at = VALUES(expires_at),
         updated_at = VALUES(updated_at)"
    }

    /// Outside a transaction the insert commits by itself, and each read then takes a snapshot of its own.
    fn around_lock_and_read(&self) -> Option<AroundLockAndRead> {
        Some(AroundLockAndRead::default())
    }

    /// MariaDB would read the whole thread rather than start from a subquery's position. MySQL sorts a
    /// `json` cell along with its row, and fails if that overflows the sort buffer of 256 KiB.
    fn pages_by_key(&self, is_from_end: bool, payload_type: &str) -> bool {
        is_from_end || payload_type == "json"
    }
}
