//! What this process last read or wrote of each session's state, and of the end of each thread.
//!
//! A turn writes under its session's lock, so that is nearly always still what is stored. The server tests a
//! prediction before it acts on one, so a wrong one costs only time.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::commit::Change;
use super::lists::Slice;
use crate::key::{Holder, Part};
use crate::storage::bounded::Bounded;
use crate::storage::server::backend::ServerKey;

const MAX_BYTES: usize = 8 << 20;
const MAX_PREDICTIONS: usize = 10_000;

/// A prediction is sent back to be tested, and a longer one could cost more than the round trip that it saves.
const LONGEST_TEXT: usize = 64 << 10;

static SLOTS: LazyLock<Mutex<Bounded<String, Slot>>> =
    LazyLock::new(|| Mutex::new(Bounded::new(MAX_BYTES, MAX_PREDICTIONS)));

static NEXT_OBSERVATION: AtomicU64 = AtomicU64::new(0);

pub enum Prediction {
    /// A list's last entry, if it has any.
    Thread(Slice),
    /// The text of a session's ephemeral state, if it has one.
    State(Option<Vec<u8>>),
}

enum Slot {
    /// The `Observation` with this number was the last to begin.
    Awaited(u64),
    Known(Prediction),
}

/// One request's view of a key, from before it is sent until this is dropped.
///
/// Text that has been erased or replaced must not stay in memory, and of two requests that overlap, either may
/// have run last. So the key is left with no prediction, unless this request has noted one and overlapped no other.
pub struct Observation {
    /// `None` for a key that no turn's write changes.
    key: Option<(String, Part)>,
    number: u64,
    /// With the length of its text.
    noted: Option<(Prediction, usize)>,
}

impl Observation {
    pub fn begin(key: &ServerKey) -> Self {
        let part = Holder::of(&key.text).and_then(|holder| holder.part);
        let key =
            part.filter(|part| matches!(part, Part::Ephemeral | Part::Thread)).map(|part| (key.qualified(), part));
        let number = NEXT_OBSERVATION.fetch_add(1, Ordering::Relaxed);
        if let Some((name, _)) = &key {
            SLOTS.lock().insert(name.clone(), Slot::Awaited(number), 0);
        }
        Self { key, number, noted: None }
    }

    pub fn note_value(&mut self, stored: Option<&[u8]>) {
        let bytes = stored.map_or(0, <[u8]>::len);
        if self.wants(Part::Ephemeral, bytes) {
            self.noted = Some((Prediction::State(stored.map(<[u8]>::to_vec)), bytes));
        }
    }

    pub fn note_slice(&mut self, slice: &Slice) {
        if slice.length == 0 || slice.last_of_list().is_some() {
            self.note_list(slice.length, slice.last_of_list());
        }
    }

    /// For a change that has been made.
    pub fn note_change(&mut self, change: Change<'_>) {
        match change {
            Change::Set(payload, _) => self.note_value(Some(payload.as_bytes())),
            Change::Append(length, entries @ [.., last], _) => {
                self.note_list(length + entries.len() as u64, Some(last.as_bytes()));
            }
            Change::Replace(entries @ [.., last], _) => self.note_list(entries.len() as u64, Some(last.as_bytes())),
            _ => {}
        }
    }

    fn note_list(&mut self, length: u64, last: Option<&[u8]>) {
        let bytes = last.map_or(0, <[u8]>::len);
        if self.wants(Part::Thread, bytes) {
            self.noted = Some((Prediction::Thread(Slice::tail(length, last)), bytes));
        }
    }

    fn wants(&self, part: Part, bytes: usize) -> bool {
        bytes <= LONGEST_TEXT && self.key.as_ref().is_some_and(|(_, own)| *own == part)
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let Some((name, _)) = self.key.take() else { return };
        let mut slots = SLOTS.lock();
        let was_alone = matches!(slots.remove(&name), Some(Slot::Awaited(number)) if number == self.number);
        if let Some((prediction, bytes)) = self.noted.take().filter(|_| was_alone) {
            slots.insert(name, Slot::Known(prediction), bytes);
        }
    }
}

/// Removes the key's prediction, and keeps the requests that are in flight from leaving one.
pub fn take(key: &ServerKey) -> Option<Prediction> {
    match SLOTS.lock().remove(&key.qualified())? {
        Slot::Known(prediction) => Some(prediction),
        Slot::Awaited(_) => None,
    }
}
