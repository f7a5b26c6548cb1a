//! The lock on a key: 0.0.0's lock file or later releases' lock directory, made safe by an OS lock and
//! fair by a queue.

pub(super) mod candidate;
mod contender;
mod fairness;
mod file;
mod form;
mod held;
mod identity_sample;
mod os_lock;
pub(super) mod owner_directory;
pub(super) mod owner_record;
mod pending_release;
mod reclaim;
mod renewal;
pub(super) mod stamp;
mod state;
pub(super) mod wake;

pub use form::LockForm;
pub use identity_sample::{IdentitySample, latest_identity_sample, sample_identity};
pub use pending_release::{PendingRelease, pending_releases};
pub use reclaim::{clear_if_stale, settled_state_of, state_of, try_take};
pub use state::LockState;
