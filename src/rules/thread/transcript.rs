use std::io::{self, Write};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::entry::{Outline, id_of};
use super::{Cut, Page};
use crate::json::{self, Fields, ListEntry, Text, WithList};
use crate::rules::Answer;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(transparent)]
struct StoredEntry<'a>(#[serde(borrow)] &'a RawValue);

impl ListEntry for StoredEntry<'_> {
    const LIST: Option<&'static str> = Some("messages");
}

#[derive(Debug)]
struct Placed {
    position: u64,
    end: usize,
}

/// What a thread's entries are stored as, which decides what they can keep.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    #[default]
    Text,
    Rows,
    /// PHP's first migration has no column for run ids.
    RowsWithoutRunIds,
}

/// A thread's document, or a continuation of a thread that is kept elsewhere. The entries stay one run of text, so an
/// append copies only what it adds.
#[derive(Debug, Default)]
pub struct Transcript {
    fields: Fields,
    /// How many entries come before these and are kept elsewhere.
    preceding: u64,
    /// The last of those.
    preceding_entry: Option<String>,
    /// How many more there were, which a truncation has removed.
    removed: u64,
    highest_position: u64,
    has_started_over: bool,
    pub(crate) medium: Medium,
    text: String,
    entries: Vec<Placed>,
    first_without_message: Option<usize>,
    pub(in crate::rules) changed: bool,
}

impl<'de> Deserialize<'de> for Transcript {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let WithList { fields, entries } = WithList::<StoredEntry>::deserialize(deserializer)?;
        let text = String::with_capacity(entries.iter().map(|entry| entry.0.get().len() + 1).sum());
        let mut transcript = Self { fields, text, ..Self::default() };
        // Every port skips an entry that is not an object.
        for entry in entries.iter().filter(|entry| json::is_object(entry.0)) {
            transcript.push(entry.0.get());
        }
        Ok(Self { changed: false, ..transcript })
    }
}

impl Transcript {
    /// An empty continuation of a thread whose `count` entries the caller keeps.
    pub fn following(count: u64, last_entry: Option<&str>) -> Self {
        Self {
            preceding: count,
            preceding_entry: last_entry.map(str::to_owned),
            highest_position: last_entry.map_or(0, |entry| continuable(Outline::of(entry).position)),
            ..Self::default()
        }
    }

    /// Whether a continuation's entries are now the whole thread, and not an addition to it.
    pub fn has_started_over(&self) -> bool {
        self.has_started_over
    }

    /// How many of the newest entries that the caller keeps must go, before a continuation's own are added.
    pub(crate) fn removed(&self) -> u64 {
        self.removed
    }

    /// Positions may have gaps, and an entry may have none, so neither they nor the count will do alone.
    pub(crate) fn last_position(&self) -> u64 {
        self.highest_position.max(self.len())
    }

    pub(crate) fn last_id(&self) -> Text {
        let own = self.entries.len().checked_sub(1).map(|index| self.entry(index));
        own.or(self.preceding_entry.as_deref()).map_or_else(|| Text::new(""), id_of)
    }

    pub(crate) fn len(&self) -> u64 {
        self.preceding + self.entries.len() as u64
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &str> {
        (0..self.entries.len()).map(|index| self.entry(index))
    }

    fn entry(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |previous| self.entries[previous].end + 1);
        &self.text[start..self.entries[index].end]
    }

    pub(crate) fn push(&mut self, entry: &str) {
        let Outline { position, has_message } = Outline::of(entry);
        self.highest_position = self.highest_position.max(continuable(position));
        if !has_message {
            self.first_without_message.get_or_insert(self.entries.len());
        }
        if !self.entries.is_empty() {
            self.text.push(',');
        }
        // Doubling would count a long thread twice against the cache's bound.
        if self.text.capacity() <= self.text.len() + entry.len() {
            self.text.reserve_exact(entry.len() + self.text.len() / 8 + 1);
        }
        self.text.push_str(entry);
        self.entries.push(Placed { position, end: self.text.len() });
        self.changed = true;
    }

    pub(crate) fn clear(&mut self) {
        let fields = std::mem::take(&mut self.fields);
        *self = Self { fields, medium: self.medium, has_started_over: true, changed: true, ..Self::default() };
    }

    /// In a continuation, the entries that the caller keeps are only counted as `removed`, for the caller to delete.
    pub(super) fn truncate(&mut self, cut: &Cut) {
        self.drop_open_step_note();
        let length = self.len().saturating_sub(cut.count);
        let Some(last_kept) = cut.last_kept.as_ref().filter(|_| length > 0) else { return self.clear() };
        if length < self.preceding {
            self.removed += self.preceding - length;
            self.preceding = length;
            self.preceding_entry = Some(last_kept.get().to_owned());
        }
        self.entries.truncate((length - self.preceding) as usize);
        self.text.truncate(self.entries.last().map_or(0, |entry| entry.end));
        let preceding = self.preceding_entry.as_deref().map(|entry| Outline::of(entry).position);
        let positions = self.entries.iter().map(|entry| entry.position).chain(preceding);
        self.highest_position = positions.map(continuable).max().unwrap_or(0);
        self.changed = true;
    }

    /// A later TypeScript release trusts this note without reading the thread, and our edit outdates it.
    pub(crate) fn drop_open_step_note(&mut self) {
        self.changed |= self.fields.remove(&Text::new("harness_open_step"));
    }

    /// Whether the document has anything besides `messages`.
    pub fn has_other_members(&self) -> bool {
        self.fields.names().any(|name| !name.is("messages"))
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        self.first_without_message.map_or(Ok(()), |index| {
            Err(Error::unmappable(format_args!("the message of entry {} is not an object", index + 1)))
        })
    }

    pub(super) fn read(&self, page: &Page) -> Answer {
        let mut start = page.after.map_or(0, |after| self.entries.partition_point(|entry| entry.position <= after));
        start = start.max(self.entries.len().saturating_sub(page.last.unwrap_or(usize::MAX)));
        let mut pages = page.start_answer();
        for index in (start..self.entries.len()).take(page.limit.unwrap_or(usize::MAX)) {
            pages.push(self.entry(index));
        }
        pages.finish()
    }

    pub(in crate::rules) fn text_bytes(&self) -> usize {
        self.text.len() + self.fields.to_string().len()
    }

    pub(in crate::rules) fn memory_bytes(&self) -> usize {
        self.text.capacity() + self.fields.to_string().len() + self.entries.capacity() * size_of::<Placed>()
    }

    pub(in crate::rules) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (before, after) = self.fields.around(&Text::new("messages"));
        [&before, "[", &self.text, "]", &after].into_iter().try_for_each(|part| out.write_all(part.as_bytes()))
    }
}

/// JavaScript cannot count on from a position past 2^53, so such a position counts as none.
fn continuable(position: u64) -> u64 {
    if position < 1 << 53 { position } else { 0 }
}
