//! A page of a database's sessions, with enough of each that its status needs no further read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::admin::Participant;
use crate::key::{Address, Part};
use crate::time::Millis;

/// A session's place in a listing. Those with thread rows come first, and then those that have only values.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum SessionPosition {
    Thread(i64),
    Key(String),
}

/// Which sessions a page must have. It may have others too, so its reader judges each one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum SessionSelection {
    All,
    /// Those whose thread does not end in an answer.
    UnfinishedThreads,
    /// Those, and the ones whose state has a run that is running or has failed.
    UnfinishedThreadsOrRuns,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct SessionPageRequest {
    pub after: Option<SessionPosition>,
    pub limit: usize,
    pub selection: SessionSelection,
    pub participant: Option<Participant>,
    pub idle_seconds: Option<f64>,
    /// Shared threads and named agents' task lists count as sessions.
    pub with_shared: bool,
    /// The parts whose payloads are wanted.
    pub parts: Vec<Part>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SessionPage {
    pub sessions: Vec<SessionSnapshot>,
    /// Where the next page starts. Only null says that there is none; a short page does not.
    pub next: Option<SessionPosition>,
    /// The server's time.
    pub now: Millis,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SessionSnapshot {
    pub key: String,
    pub position: SessionPosition,
    /// Whose its thread rows are, if it has any.
    pub owner: Option<Address>,
    /// Null if the thread must be read by itself, because it has a document or a row that cannot be read.
    pub thread: Option<NewestEntries>,
    /// The JSON text of each wanted part that is stored, by the part's name.
    pub payloads: BTreeMap<String, String>,
    /// When one of its values was last written.
    pub modified_at: Option<Millis>,
    /// Its lock was held just before the rest was read, or just after.
    pub is_locked: bool,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ThreadEnd"))]
pub struct NewestEntries {
    /// The newest entries, oldest first.
    #[cfg_attr(test, ts(type = "ThreadEntry[]"))]
    pub entries: Vec<Box<RawValue>>,
    /// How many the whole thread has.
    pub count: u64,
}
