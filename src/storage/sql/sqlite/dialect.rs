use crate::storage::sql::dialect::{ColumnTypes, Dialect, EditLock};
use crate::storage::sql::queue::QueueDialect;
use crate::storage::sql::rows::Rows;
use crate::storage::sql::statement::{Parameter, Statement, statement};
use crate::storage::sql::tables::Table;

pub struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn for_queues(&self) -> QueueDialect {
        QueueDialect::Sqlite
    }

    fn edit_lock(&self) -> EditLock {
        EditLock::WholeFile
    }

    /// SQLite enforces no declared length, so the type is spelled as one that has none.
    fn describe(&self, table: &Table) -> Statement {
        statement!("SELECT name, replace(type, '(', ' '), NULL FROM pragma_table_info(?)", table.name.as_str())
    }

    fn select_own_index(&self, threads: &Table) -> Statement {
        statement!("SELECT 1 FROM sqlite_master WHERE type = 'index' AND name = ?", threads.address_index())
    }

    fn select_features(&self) -> Statement {
        statement!("SELECT 1")
    }

    fn column_types(&self, _: Rows) -> ColumnTypes {
        ColumnTypes {
            id: "integer PRIMARY KEY AUTOINCREMENT",
            reference: "integer",
            text: "varchar",
            key: "varchar",
            json: "text",
            instant: "datetime",
            wall_time: "datetime",
            table_options: String::new(),
            has_inline_indexes: false,
        }
    }

    fn now(&self) -> Option<&'static str> {
        None
    }

    /// A transaction has the whole file.
    fn for_update(&self) -> &'static str {
        ""
    }

    /// LIKE ignores case here, and so cannot use the key's index. No UTF-8 text has the byte FF.
    fn key_starts_with(&self, prefix: &str) -> Statement {
        statement!("`key` >= ? AND `key` < ? || CAST(x'ff' AS text)", prefix, prefix)
    }

    /// An integer column keeps any text that does not look like a number.
    fn text_in_integer_column(&self, id: &str) -> Option<Parameter> {
        id.trim().parse::<f64>().is_err().then(|| id.into())
    }
}
