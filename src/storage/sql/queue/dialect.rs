//! Everything in which the three databases' SQL for queues differs.

use crate::storage::sql::statement::{Parameter, Statement, statement};
use crate::storage::sql::tables::Table;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueueDialect {
    Postgres,
    MySql,
    Sqlite,
}

/// The two indexes of the jobs table besides its keys.
#[derive(Clone, Copy)]
pub enum Index {
    /// By queue, stage, sort key and sequence number.
    Order,
    /// By group, queue, stage and sequence number.
    Group,
}

impl Index {
    pub fn name(self, jobs: &Table) -> String {
        format!("`{}_{}`", jobs.name, if matches!(self, Self::Order) { "order" } else { "group" })
    }
}

impl QueueDialect {
    /// The server's time in epoch milliseconds, as an expression that has one value in a statement.
    pub fn now(self) -> &'static str {
        match self {
            Self::Postgres => "(date_part('epoch', statement_timestamp()) * 1000)::int8",
            Self::MySql => "ROUND(UNIX_TIMESTAMP(NOW(3)) * 1000)",
            Self::Sqlite => "CAST(round(unixepoch('subsec') * 1000) AS integer)",
        }
    }

    /// The table for a FROM clause. A queue fills and drains faster than any statistics follow, so no planner is
    /// left to choose the index.
    pub fn through(self, jobs: &Table, index: Index) -> String {
        match self {
            Self::Postgres => jobs.to_string(),
            Self::MySql => format!("{jobs} FORCE INDEX ({})", index.name(jobs)),
            Self::Sqlite => format!("{jobs} INDEXED BY {}", index.name(jobs)),
        }
    }

    /// PostgreSQL cannot be told an index, so until the transaction ends it is denied every other plan.
    pub fn plan_settings(self) -> Vec<Statement> {
        if self != Self::Postgres {
            return Vec::new();
        }
        // With a semicolon in it, this goes as one message that needs no planning.
        vec![statement!(
            "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
             SET LOCAL enable_incremental_sort = off; SET LOCAL jit = off"
        )]
    }

    /// The queue column, for a lookup by id. PostgreSQL might otherwise read the whole queue through its order.
    pub fn unindexed_queue(self) -> &'static str {
        if self == Self::Postgres { "queue || ''" } else { "queue" }
    }

    pub fn skip_locked(self) -> &'static str {
        if self == Self::Sqlite { "" } else { "FOR UPDATE SKIP LOCKED" }
    }

    /// What to select of a row in order to find it again while it is locked.
    pub fn row_key(self) -> &'static str {
        if self == Self::Postgres { "ctid::text" } else { "seq" }
    }

    /// Ends a statement with a WHERE clause for the rows that have these keys.
    pub fn where_rows(self, statement: Statement, keys: &[String]) -> Statement {
        if self == Self::Postgres {
            return statement.then("WHERE ctid = ANY(?::tid[])", [array(keys.iter().map(Some))]);
        }
        statement.then("WHERE seq IN", []).then_list(keys.iter().map(|key| key.parse::<i64>().ok().into()))
    }

    /// Makes an INSERT into the meta table update the row that has its name. The assignments follow.
    pub fn on_taken_name(self) -> &'static str {
        if self == Self::MySql { "ON DUPLICATE KEY UPDATE" } else { "ON CONFLICT (name) DO UPDATE SET" }
    }
}

/// A PostgreSQL array.
pub fn array<T: AsRef<str>>(items: impl IntoIterator<Item = Option<T>>) -> Parameter {
    let mut literal = String::from("{");
    for item in items {
        if literal.len() > 1 {
            literal.push(',');
        }
        let Some(item) = item else {
            literal.push_str("NULL");
            continue;
        };
        let (text, mut copied) = (item.as_ref(), 0);
        literal.push('"');
        for at in memchr::memchr2_iter(b'"', b'\\', text.as_bytes()) {
            literal.extend([&text[copied..at], "\\"]);
            copied = at;
        }
        literal.extend([&text[copied..], "\""]);
    }
    Parameter::Text(literal + "}")
}
