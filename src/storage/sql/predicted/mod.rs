//! A turn's writes to PostgreSQL or MySQL, in one round trip each.
//!
//! An edit normally takes two: one to lock and read, and one to write. But a turn writes under its session's lock,
//! so what it last read or wrote is nearly always still what is stored. That is the *prediction*. The rules run on it
//! here, and one request then takes the usual locks, tests the prediction, writes and commits.
//!
//! The writes that are waiting share that request, as a *group*. If any test fails, the server writes nothing, and
//! every member of the group is declined. A wrong prediction therefore costs only time.

mod change;
mod evidence;
mod group;
pub mod mysql;
mod parts;
pub mod postgres;

use std::sync::LazyLock;

use parking_lot::Mutex;

use super::documents::StateRow;
use super::schema::SchemaInfo;
use super::session::Commit;
use super::threads::ThreadEnd;
use crate::storage::bounded::Bounded;
use crate::storage::server::backend::ServerKey;

pub use change::Change;
pub use group::Groups;

/// Makes the request that tests the predictions and the fences of a group, and writes it.
pub type CommitOf = fn(&SchemaInfo, &[Change]) -> Commit<'static>;

const MAX_BYTES: usize = 8 << 20;
const MAX_PREDICTIONS: usize = 10_000;

static PREDICTIONS: LazyLock<Mutex<Bounded<String, Prediction>>> =
    LazyLock::new(|| Mutex::new(Bounded::new(MAX_BYTES, MAX_PREDICTIONS)));

pub enum Prediction {
    Thread(ThreadEnd),
    /// The row of a session's ephemeral state, if it has one.
    State(Option<StateRow>),
}

pub fn remember(schema: &SchemaInfo, key: &ServerKey, prediction: Prediction) {
    let bytes = match &prediction {
        Prediction::Thread(end) => end.step.as_ref().map_or(0, |(_, payload)| payload.len()),
        Prediction::State(row) => row.as_ref().map_or(0, |row| row.payload.len()),
    };
    if schema.dialect.predicted_commit().is_some() {
        PREDICTIONS.lock().insert(key.qualified(), prediction, bytes);
    }
}

/// The key is being changed by other means. If it is being erased, its old text must not stay in memory either.
pub fn discard(key: &ServerKey) {
    take(key);
}

/// A write outdates its key's prediction, whether or not it uses it.
fn take(key: &ServerKey) -> Option<Prediction> {
    PREDICTIONS.lock().remove(&key.qualified())
}
