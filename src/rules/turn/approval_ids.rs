//! Names approvals so that an answer can never land on a call that it was not meant for.
//!
//! Programs written for 0.0.0 answer with the call's id, but some providers give every call the same one. So an
//! approval takes its call's id only if the session is known never to have used it, and is otherwise given a
//! fresh one. The used ids are kept in the turn's notes, which outlast `thread.clear()`.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::notes::Notes;
use super::tail::Place;
use crate::json::Text;
use crate::rules::conversation::{Entry, Step, Steps};

/// Past this many, the session gives only fresh ids. Forgetting an old one would let it be used again.
const MAX_REMEMBERED: usize = 500;

const FRESH_PREFIX: &str = "apr_";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UsedIds {
    /// Short digests, since an id can be of any length. Two ids with one digest only cost a fresh id.
    Digests(Vec<String>),
    /// Any id may have been used.
    Unknown,
}

impl UsedIds {
    /// The ids that a session used before it kept this record.
    pub fn found_in(thread: &[Entry], notes: &Notes) -> Self {
        // Earlier releases wrote notes whenever they parked. If those are about an entry that has gone, the
        // thread has been cleared since, and no longer shows which ids were used.
        if let Some(terms) = notes.terms.as_ref().filter(|_| notes.predate_revisions())
            && !thread.iter().any(|entry| terms.is_about(&Place::of(entry)))
        {
            return Self::Unknown;
        }
        let mut used = Self::Digests(Vec::new());
        for id in Steps::of(thread).all().iter().flat_map(Step::approval_ids).chain(notes.claims.all()) {
            used.insert(id);
        }
        used
    }

    /// Whether the id is known to be new, and may be used. A call cannot take an id that looks like a fresh one.
    pub fn insert(&mut self, id: &Text) -> bool {
        let Self::Digests(digests) = self else { return false };
        if id.json()[1..].starts_with(FRESH_PREFIX) {
            return false;
        }
        let digest = hex::encode(&Sha256::digest(id.json())[..4]);
        if digests.contains(&digest) {
            return false;
        }
        digests.push(digest);
        if digests.len() > MAX_REMEMBERED {
            *self = Self::Unknown;
        }
        true
    }
}

/// An id in PHP's shape. A run id is random, and each step is named under another revision of the notes, so no other
/// approval has this one. A step's number would not do, since a run can reach it again after a truncation.
pub fn fresh(run_id: &Text, revision: u64, call: usize) -> Text {
    let digest = Sha256::digest(format!("{run_id}:{revision}:{call}"));
    Text::new(&format!("{FRESH_PREFIX}{}", hex::encode(&digest[..16])))
}
