//! Conversation threads. Positions are assigned here, from the last entry read under the lock.

mod entry;
mod transcript;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

pub(crate) use entry::{NewEntry, Outline, entry_id, parse_entry};
pub use transcript::{Medium, Transcript};

use super::{Answer, Outlet, Pages};
use crate::json::{self, Fields, Text};
use crate::time::{self, Millis};
use crate::{Error, Result};

/// The payload, its `messages` list and the entry.
const LEVELS_AROUND_A_MESSAGE: usize = 3;

/// Which messages to read: those `after` a position, then the `last` of those, then the first `limit`.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct Page {
    pub after: Option<u64>,
    pub last: Option<usize>,
    pub limit: Option<usize>,
    /// Gives each entry of a database its `row`, which has what PHP stored beyond the message.
    pub with_rows: Option<bool>,
    #[serde(skip)]
    pub(super) outlet: Option<Arc<Outlet>>,
}

impl Page {
    /// The `last` entries, or all of them.
    #[cfg(feature = "servers")]
    pub(crate) fn newest(last: Option<usize>, outlet: Arc<Outlet>) -> Self {
        Self { last, outlet: Some(outlet), ..Self::default() }
    }

    pub(crate) fn start_answer(&self) -> Pages<'_> {
        Pages::through(self.outlet.as_deref())
    }
}

/// Removes a thread's newest entries. The caller has read them, so a store need not.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ThreadCut", optional_fields = nullable))]
pub struct Cut {
    pub if_last: Text,
    /// The entries that go are those with a higher position, and there are `count` of them.
    pub after: u64,
    pub count: u64,
    /// The entry that is then last, if any is left. Its message may be left empty.
    #[cfg_attr(test, ts(type = "JsonObject | null"))]
    pub last_kept: Option<Box<RawValue>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ThreadOperation", optional_fields = nullable))]
pub enum Operation {
    Messages(Page),
    Count,
    /// With `if_last`, records only after the entry with that id, and otherwise answers null. An empty
    /// thread's last id is `""`.
    Record {
        #[cfg_attr(test, ts(type = "readonly JsonObject[]"))]
        messages: Vec<Box<RawValue>>,
        run_id: Option<Text>,
        if_last: Option<Text>,
        marked: Option<bool>,
        /// The caller has gone ahead on the ids that it expects. So this is also refused unless the first message
        /// gets this position, and the thread keeps run ids.
        if_position: Option<u64>,
        /// The run id holds an idempotency key, so a thread that would drop it refuses the messages.
        needs_run_id: Option<bool>,
    },
    /// Stores entries as they are: after the entry `if_last`, or else in place of the whole thread.
    /// Answers whether it did.
    Import {
        #[cfg_attr(test, ts(type = "readonly JsonObject[]"))]
        entries: Vec<Box<RawValue>>,
        if_last: Option<Text>,
    },
    Clear,
    /// Answers whether it did, which is only if `if_last` is the last entry.
    Truncate(Cut),
    /// An approved call is about to run. Only a thread that PHP can resume stores anything for this.
    /// Answers whether `if_last` is the last entry, without which nothing is stored.
    NoteStart {
        #[cfg_attr(test, ts(type = "JsonObject"))]
        result: Box<RawValue>,
        if_last: Text,
    },
}

impl Operation {
    pub(super) fn is_edit(&self) -> bool {
        !matches!(self, Self::Messages(_) | Self::Count)
    }

    /// Whether the operation discards the entries before it, and so works without reading them.
    pub fn starts_over(&self) -> bool {
        matches!(self, Self::Clear | Self::Import { if_last: None, .. })
    }

    /// Whether the operation would write to a thread that is empty.
    pub fn can_start_thread(&self) -> bool {
        let (Self::Record { if_last, .. } | Self::Import { if_last, .. }) = self else { return false };
        if_last.as_ref().is_none_or(|id| id.is(""))
    }

    pub(super) fn check(&self) -> Result<()> {
        match self {
            Self::Record { messages, .. } => messages
                .iter()
                .try_for_each(|message| json::check_value("a message", message.get(), LEVELS_AROUND_A_MESSAGE)),
            Self::Import { entries, .. } => entries.iter().try_for_each(|entry| {
                json::check_value("an entry", entry.get(), LEVELS_AROUND_A_MESSAGE - 1)?;
                let has_message = json::is_object(entry) && Outline::of(entry.get()).has_message;
                if has_message { Ok(()) } else { Err(Error::invalid("a thread's entry must have a message object")) }
            }),
            _ => Ok(()),
        }
    }

    pub(crate) fn apply(&self, transcript: &mut Transcript, now: Millis) -> Result<Answer> {
        if self.starts_over() {
            transcript.clear();
        }
        transcript.check_readable()?;
        Ok(match self {
            Self::Messages(page) => transcript.read(page),
            Self::Count => Answer::json(transcript.len()),
            Self::Record { if_last: Some(id), .. } if *id != transcript.last_id() => Answer::null(),
            Self::Record { if_position: Some(position), .. }
                if *position != transcript.last_position() + 1 || transcript.medium == Medium::RowsWithoutRunIds =>
            {
                Answer::null()
            }
            Self::Record { needs_run_id: Some(true), .. } if transcript.medium == Medium::RowsWithoutRunIds => {
                let detail = "an idempotencyKey needs the run_id column of harness_thread_messages".into();
                return Err(Error::ServerRefused { detail });
            }
            Self::Record { messages, run_id, marked, .. } => {
                record(transcript, messages, run_id.as_ref(), marked.unwrap_or(false), now)
            }
            Self::Import { if_last: Some(id), .. } if *id != transcript.last_id() => Answer::json(false),
            Self::Import { entries, .. } => {
                for entry in entries {
                    import(transcript, entry.get());
                }
                Answer::json(true)
            }
            Self::Truncate(cut) if cut.if_last != transcript.last_id() => Answer::json(false),
            Self::Truncate(cut) => {
                transcript.truncate(cut);
                Answer::json(true)
            }
            Self::NoteStart { if_last, .. } => Answer::json(*if_last == transcript.last_id()),
            Self::Clear => Answer::null(),
        })
    }
}

fn record(
    transcript: &mut Transcript,
    messages: &[Box<RawValue>],
    run_id: Option<&Text>,
    marked: bool,
    now: Millis,
) -> Answer {
    let (first, recorded_at) = (transcript.last_position() + 1, time::iso(now));
    let keeps_run_id = transcript.medium != Medium::RowsWithoutRunIds;
    let run_id = run_id.filter(|_| keeps_run_id);
    let mut entry = String::new();
    for (position, message) in (first..).zip(messages) {
        NewEntry { position, message: &[message.get()], run_id, recorded_at: &recorded_at, marked, row: None }
            .render(&mut entry);
        transcript.push(&entry);
    }
    Answer::Json(format!(r#"{{"position":{first},"recordedAt":"{recorded_at}","keepsRunId":{keeps_run_id}}}"#))
}

fn import(transcript: &mut Transcript, entry: &str) {
    let mut fields = Fields::of(Some(entry));
    if transcript.medium == Medium::Text && fields.remove(&Text::new("row")) {
        transcript.push(&fields.to_string());
    } else {
        transcript.push(entry);
    }
}
