//! SQLite, PostgreSQL and MySQL, in the PHP package's tables.
//!
//! `documents`, `threads`, `locks`, `address_index`, `sessions` and `admin` hold the logic, once. They run statements
//! on a `SqlSession`, and take what differs between the databases from a `Dialect`. `database` gives each operation a
//! session: from the pool in `network`, or on the file's own thread in `sqlite`. `read_ahead` and
//! `predicted` make a turn's requests to a server in one round trip each.

mod address_index;
mod admin;
mod creation;
mod database;
mod dialect;
mod documents;
mod edit_lock;
mod locks;
mod mysql;
mod network;
mod open;
mod postgres;
mod predicted;
mod queue;
mod read_ahead;
mod rows;
mod schema;
mod schema_cache;
mod session;
mod sessions;
mod sqlite;
mod statement;
mod tables;
mod threads;
mod times;

pub use open::{DatabaseOptions, open, open_file};
