//! PostgreSQL.

mod connection;
mod dialect;
mod driver;
mod listening;
mod pooler;
mod prepared;

pub use dialect::{PostgresDialect, SYNC_THE_COMMIT, begin_for_turn};
pub use driver::PostgresDriver;
