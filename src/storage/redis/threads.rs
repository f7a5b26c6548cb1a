//! Threads on Redis: a list under `<prefix><key>`, one entry to an element. A document under that key is read as
//! it is, and becomes a list at the next write. They share the key so that neither can hide the other.

use tokio::time::Instant;

use super::commit::{Change, Ttl};
use super::documents;
use super::edit::{lock_and_read, write_and_unlock};
use super::keyspace::Keyspace;
use super::lists::{self, Slice, Stored};
use super::predictions::Observation;
use crate::rules::thread::{Operation, Page, Transcript};
use crate::rules::{Answer, Document, Kind, Request};
use crate::storage::server::backend::{EditAttempt, EditOutcome, ServerKey};
use crate::storage::server::documents::discard;
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::Attempt;
use crate::{Result, json};

pub async fn read(keys: &Keyspace, key: &ServerKey, request: &Request, operation: &Operation) -> Attempt<Answer> {
    let stored = match operation {
        Operation::Messages(page) => read_page(keys, key, page).await?,
        _ => lists::length(keys, key).await?,
    };
    match (stored, operation) {
        (Stored::Document(document), _) => Ok(documents::answer(keys, key, Some(&document), request)?),
        (Stored::List(slice), Operation::Messages(page)) => {
            Ok(messages_in(&slice, page).map_err(|error| key.blame(error))?)
        }
        (Stored::List(slice), _) => Ok(Answer::json(slice.length)),
    }
}

async fn read_page(keys: &Keyspace, key: &ServerKey, page: &Page) -> Attempt<Stored> {
    // A page with a limit seldom reaches the thread's end, so it leaves the prediction as it is.
    let observation = page.limit.is_none().then(|| Observation::begin(key));
    let stored = lists::page(keys, key, page).await?;
    if let (Some(mut observation), Stored::List(slice)) = (observation, &stored) {
        observation.note_slice(slice);
    }
    Ok(stored)
}

pub fn messages_in(slice: &Slice, page: &Page) -> Result<Answer> {
    let mut pages = page.start_answer();
    for entry in slice.entries() {
        pages.push(entry?);
    }
    Ok(pages.finish())
}

pub async fn edit(keys: &Keyspace, attempt: &EditAttempt) -> Attempt<EditOutcome> {
    let (key, term_end) = (&attempt.key, Instant::now() + attempt.term);
    let Some(reply) = lock_and_read(keys, attempt, &lists::tail(keys, key)).await? else {
        return Ok(EditOutcome::Busy);
    };
    let before = Stored::from_reply(key, reply)?;
    let batch = attempt.edits.close();
    let opened = open(&before, batch);
    // A list has no place for a document's other members, so such a thread stays a document.
    if let (Stored::Document(stored), Ok(Document::Thread(transcript))) = (&before, &opened)
        && transcript.has_other_members()
    {
        return documents::finish_edit(keys, attempt, term_end, Some(stored)).await;
    }
    let (document, answers, writer) = match opened {
        Ok(mut document) => {
            let (answers, writer) = document.apply_all(batch, keys.connections.clock.now(), |error| key.blame(error));
            (document, Ok(answers), writer)
        }
        Err(error) => (Document::empty(Kind::Thread), Err(key.blame(error)), None),
    };
    let Document::Thread(transcript) = &document else { unreachable!("thread operations open thread documents") };
    let entries: Vec<_> = transcript.entries().collect();
    let change = writer.map_or(Change::Keep, |writer| {
        // Reads of the document may have left its text in memory.
        discard(key);
        change_to(&before, &entries, transcript, writer.ttl_seconds)
    });
    write_and_unlock(keys, attempt, change, answers, || fate_of(keys, key, &before, change)).await
}

/// What the rules work on: all of a document, or an empty continuation of a list.
fn open(stored: &Stored, batch: &[Request]) -> Result<Document> {
    match stored {
        Stored::Document(document) => {
            documents::check_encoding(document)?;
            Document::parse(Kind::Thread, json::decode(document)?)
        }
        Stored::List(tail) => continuation(tail, batch),
    }
}

pub fn continuation(tail: &Slice, batch: &[Request]) -> Result<Document> {
    let last_entry = match tail.entries().last().transpose() {
        // A damaged list can still be cleared.
        Err(_) if batch[0].starts_thread_over() => None,
        last_entry => last_entry?,
    };
    Ok(Document::Thread(Transcript::following(tail.length, last_entry)))
}

fn change_to<'a>(before: &Stored, entries: &'a [&'a str], after: &Transcript, ttl_seconds: Option<f64>) -> Change<'a> {
    let starts_over = after.has_started_over();
    let ttl = ttl_seconds.map_or(if starts_over { Ttl::None } else { Ttl::Same }, Ttl::Seconds);
    let change = match before {
        Stored::List(tail) if after.removed() > 0 => {
            Change::Truncate { length: tail.length, kept: tail.length - after.removed(), entries }
        }
        Stored::List(tail) if !starts_over => Change::Append(tail.length, entries, ttl),
        _ if entries.is_empty() => Change::Delete,
        _ => Change::Replace(entries, ttl),
    };
    change.unless_expired()
}

/// An entry has its position and its time, so finding ours shows the write even if peers have appended since.
async fn fate_of(keys: &Keyspace, key: &ServerKey, before: &Stored, change: Change<'_>) -> Attempt<Fate> {
    let now = lists::fetch(keys, key, &lists::tail(keys, key)).await?;
    let is_applied = match change {
        Change::Append(length, entries, _) => lists::length_if_holding(keys, key, length, entries).await?.is_some(),
        Change::Truncate { kept, entries: [], .. } => matches!(&now, Stored::List(tail) if tail.length == kept),
        Change::Truncate { kept, entries, .. } => lists::length_if_holding(keys, key, kept, entries).await?.is_some(),
        // A longer list that starts with these entries may be the very one that was to be replaced.
        Change::Replace(entries, _) => lists::length_if_holding(keys, key, 0, entries)
            .await?
            .is_some_and(|length| length == entries.len() as u64 || matches!(before, Stored::Document(_))),
        _ => matches!(&now, Stored::List(tail) if tail.length == 0),
    };
    Ok(if is_applied {
        Fate::Applied
    } else if now == *before {
        Fate::NotYet
    } else {
        Fate::Unknown
    })
}
