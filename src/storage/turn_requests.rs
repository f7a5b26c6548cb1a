//! Two requests that save a turn round trips, by each doing the work of several calls.
//!
//! A store may decline either of them, and the caller then makes those calls one by one. So neither has errors
//! of its own: whatever is wrong is reported by the ordinary call.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::key::Address;

/// What to read directly after a lock is taken.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct ReadAhead {
    /// Keys to `get`. They are read before the thread.
    pub values: Vec<String>,
    pub thread: Option<ThreadReadAhead>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct ThreadReadAhead {
    pub key: String,
    pub address: Option<Address>,
    /// How many of the newest entries to read. Without it, all are read.
    pub last: Option<usize>,
    /// Nothing is read if this key has a value, which may say that most of the thread is not wanted.
    pub unless_stored: Option<String>,
}

/// An append to a session's thread and edits of its state, of which all or none are made.
///
/// If the request gets no answer, the store looks for what it wrote. So the caller must be the only worker who
/// could write the same: the messages have a run id of its own, and the edits begin or end that run.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct TurnWrite {
    pub append: Option<TurnAppend>,
    pub state: Option<TurnStateEdits>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct TurnAppend {
    pub key: String,
    pub address: Option<Address>,
    /// A `record` with a run id and an `ifLast`.
    #[cfg_attr(test, ts(type = "Operation"))]
    pub operation: Box<RawValue>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct TurnStateEdits {
    pub key: String,
    #[cfg_attr(test, ts(type = "Operation[]"))]
    pub operations: Vec<Box<RawValue>>,
    pub ttl_seconds: Option<f64>,
}
