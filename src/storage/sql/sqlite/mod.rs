//! SQLite. Each file has one connection in this process, and one thread that works on it.

mod connection;
mod dialect;
#[cfg(target_os = "linux")]
mod own_locks;
mod scrub;
mod turn_write;
mod unused_space;
pub mod wake_file;
mod worker;

pub use connection::SqliteConnection;
pub use dialect::SqliteDialect;
pub use scrub::scrub;
pub use turn_write::write_turn;
pub use worker::{Access, Worker};
