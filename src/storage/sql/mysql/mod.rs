//! MySQL and MariaDB.

mod assertions;
mod connection;
mod dialect;
mod driver;

pub use assertions::{assert_found, assert_not_found};
pub use dialect::MySqlDialect;
pub use driver::{MySqlDriver, SHORTEN_LOCK_WAITS};
