//! PostgreSQL.

mod connection;
mod dialect;
mod driver;
mod listening;

pub use dialect::PostgresDialect;
pub use driver::PostgresDriver;
