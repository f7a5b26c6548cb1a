//! Looking over a whole store, for the operator: what it holds, what is left over, and erasing it.

use serde::{Deserialize, Serialize, Serializer};

use super::session_page::SessionPageRequest;
use crate::key::{Address, Holder, Part};
use crate::rules::{Answer, Pages};
use crate::time::Millis;
use crate::{Error, Result};

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Participant {
    #[serde(rename = "type")]
    pub participant_type: String,
    pub id: String,
}

/// What every store answers.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub enum AdminRequest {
    /// An `Entry` for each thing stored: all of them, or those whose keys start as the participant's do
    /// and the participant's thread rows.
    List { participant: Option<Participant> },
    /// Whether someone who is alive, or cannot be shown not to be, has the key's lock.
    Locked { key: String },
    /// A `Leftover` for each thing that is of no more use. With `remove`, the dead and expired ones go.
    Leftovers { remove: bool },
    /// Removes every trace of these keys, and every thread row at the address.
    /// With `last_position`, a database refuses as locked if the live thread has grown past it.
    #[serde(rename_all = "camelCase")]
    Purge { keys: Vec<String>, address: Address, last_position: Option<f64> },
    /// A `SessionPage`. Only a database can give one.
    Sessions(SessionPageRequest),
    /// Only a database has these tables.
    IndexTables(IndexRequest),
}

/// A request to PHP's address index. Where its tables do not exist, it is empty.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub enum IndexRequest {
    /// Whether the address and all of these resources are in the index.
    Has {
        address: Address,
        resources: Vec<Resource>,
    },
    /// Adds what is missing. False, with nothing written, if the participant has `limit` addresses already.
    Add {
        address: Address,
        resources: Vec<Resource>,
        limit: Option<u64>,
    },
    Remove {
        address: Address,
    },
    /// An `IndexEntry` for each of a participant's addresses from the position `cursor`. No participant means shared.
    Page {
        participant: Option<Participant>,
        cursor: i64,
        limit: i64,
    },
    /// An `IndexEntry` for every address.
    All,
}

/// A key that belongs to an address.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Resource {
    #[cfg_attr(test, ts(type = "'ephemeral' | 'durable'"))]
    pub slot: String,
    #[cfg_attr(test, ts(type = "'state' | 'lock' | 'tasks' | 'thread'"))]
    pub kind: String,
    pub key: String,
}

/// One address in an index, with the members' names that every port gives them.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct IndexEntry {
    pub address_key: String,
    pub address: IndexedAddress,
    pub resources: Vec<Resource>,
    pub position: u64,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct IndexedAddress {
    pub agent: Option<String>,
    pub participant_type: Option<String>,
    pub participant_id: Option<String>,
    pub scope: String,
}

impl AdminRequest {
    pub(crate) fn needs_database() -> Error {
        Error::invalid("only a database has index tables and pages of sessions")
    }

    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(Error::invalid)
    }
}

impl Participant {
    pub(crate) fn key_prefix(participant: Option<&Self>) -> String {
        participant.map(|one| crate::key::participant_prefix(&one.participant_type, &one.id)).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Form {
    #[default]
    Value,
    Log,
    List,
    Rows,
    RetiredRows,
    Draft,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Entry {
    /// Serialized as the members of a `ListedKey`.
    #[serde(flatten, serialize_with = "serialize_listed_key")]
    #[cfg_attr(test, ts(skip))]
    pub key: Option<String>,
    pub form: Form,
    pub file: Option<String>,
    pub modified_at: Option<Millis>,
    /// Expired values are listed too, since they are still stored.
    pub expires_at: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub rows: Option<ThreadRows>,
    /// Why a file's key is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub problem: Option<String>,
}

/// A key as a listing gives it: already taken apart, so that its reader needs no further call for each entry.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub(crate) struct ListedKey<'a> {
    /// Null for a file that does not say whose it is. Those are in every listing.
    key: Option<&'a str>,
    /// The key of the session that the entry belongs to, if it belongs to one.
    session: Option<&'a str>,
    part: Option<Part>,
}

#[expect(clippy::ref_option, reason = "serde passes a reference to the field")]
fn serialize_listed_key<S: Serializer>(key: &Option<String>, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    let key = key.as_deref();
    let holder = key.and_then(Holder::of);
    ListedKey { key, session: holder.map(|holder| holder.session), part: holder.and_then(|holder| holder.part) }
        .serialize(serializer)
}

/// What only a thread's rows say. A key has a digest of the type, and does not show where the id ends.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ThreadRows {
    pub address: Address,
    pub messages: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum LeftoverKind {
    StaleLock,
    /// It never expires, or its holder cannot be shown to be dead. Never removed.
    UnprovenLock,
    Draft,
    ExpiredValue,
    /// A log's index whose log is gone.
    Index,
    /// No leftover, but a reason not to trust locks.
    NetworkFileSystem,
    /// No leftover, but a sign of a port that fails on the lock files that this store takes.
    LaterRelease,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Leftover {
    pub kind: LeftoverKind,
    /// A path or a key.
    pub name: String,
    pub removed: bool,
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Serialize>) -> Result<Answer> {
    let mut pages = Pages::default();
    for item in items {
        pages.push(&serde_json::to_string(&item).map_err(Error::invalid)?);
    }
    Ok(pages.finish())
}
