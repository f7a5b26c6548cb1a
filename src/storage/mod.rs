//! The stores. `store` says what each offers, and `locking` holds what they share about order and locks.
//!
//! `file` keeps a directory. `sql` and `redis` each implement the `Backend` of `server`, which runs both,
//! and reach their servers through `net`.

pub mod admin;
mod bounded;
pub mod file;
pub mod locking;
#[cfg(feature = "servers")]
mod net;
#[cfg(feature = "servers")]
pub mod redis;
mod runtime;
#[cfg(feature = "servers")]
mod server;
pub mod session_page;
#[cfg(feature = "servers")]
pub mod sql;
pub mod store;
pub mod turn_requests;
mod watch;

pub use runtime::Reply;
#[cfg(all(test, feature = "servers"))]
pub(crate) use server::queue::{ExportedPage, ImportedJobs, JobCheck, JobPage, News, QueueRequest, Report};
#[cfg(feature = "servers")]
pub use server::queue::{QueueWorker, Queues};
