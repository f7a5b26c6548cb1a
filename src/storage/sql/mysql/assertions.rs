//! Statements that fail on a condition, which keeps the rest of their request from running.

use crate::storage::sql::statement::{Statement, statement};

/// `~0` is the largest unsigned integer, so adding a true condition to it raises an error.
pub fn fail_if(condition: &str) -> Statement {
    statement!("SELECT ~0 + ({condition})")
}

/// Fails unless `FROM … WHERE …` finds a row.
pub fn assert_found(rows: Statement) -> Statement {
    fail_if("COUNT(*) = 0").then(&rows.sql, rows.parameters)
}

/// Fails if `FROM … WHERE …` finds a row.
pub fn assert_not_found(rows: Statement) -> Statement {
    fail_if("COUNT(*) > 0").then(&rows.sql, rows.parameters)
}
