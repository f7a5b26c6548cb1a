//! What the database and Redis stores share. They use the PHP package's tables, keys and lock protocol,
//! so an unmodified Laravel app is just another worker.
//!
//! A `Backend` makes one attempt at each kind of operation. `Server` repeats attempts and checks fences,
//! `contender` waits for locks, `renewal` keeps them, and `ServerStore` is the `Store` on top.
//!
//! Three rules keep a network's failures from harming data:
//!
//! 1. Time is the server's (`clock`), so a worker's wrong clock changes nothing.
//! 2. Every write carries a deadline that the server enforces (`doubt`). A write whose answer is lost is
//!    therefore over, one way or the other, before its caller hears of it.
//! 3. Renewal has a thread and a connection of its own, so no amount of work can delay it.

pub(super) mod backend;
pub(super) mod clock;
mod contender;
pub(super) mod documents;
pub(super) mod doubt;
pub(super) mod failure;
mod fairness;
mod held;
mod operations;
pub(super) mod php_safe;
pub(super) mod queue;
pub(super) mod read_ahead;
mod renewal;
mod store;
pub(super) mod token;
pub(super) mod turn_write;
pub(super) mod wakeups;

pub use store::ServerStore;
