//! The lock on a key: 0.0.0's lock file, made safe by an OS lock and fair by a queue.

mod file;
mod held;
mod line;
pub(super) mod owner_directory;
mod queue;
pub(super) mod stamp;
mod wake;

pub use held::{Hold, verify_if_held};
pub use line::{Terms, Work, join};
