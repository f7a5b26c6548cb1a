//! The reads that travel with the first attempt at a lock.

use std::fmt::Write;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use super::backend::ServerKey;
use super::failure::TIMEOUT;
use super::{documents, php_safe};
use crate::Result;
use crate::rules::thread::{self, Page};
use crate::rules::{Answer, Operation, Outlet, Request, session};
use crate::storage::turn_requests::ReadAhead;
use crate::time::Millis;

pub struct Reads {
    /// They must be read after the lock is taken, and before the thread.
    pub values: Vec<ServerKey>,
    pub thread: Option<ThreadRead>,
}

pub struct ThreadRead {
    pub key: ServerKey,
    /// Always an `Operation::Messages`, of the whole thread or of its `last` entries.
    pub operation: thread::Operation,
    /// The server must not send the thread if this key has a value.
    pub unless_stored: Option<ServerKey>,
}

/// `None` stands for a read that was not made, or that failed. The caller then makes it by itself.
pub struct Found {
    /// One for each of `Reads::values`, from `value_answer`.
    pub values: Vec<Option<Answer>>,
    pub thread: Option<Answer>,
}

impl Reads {
    pub fn new(request: ReadAhead, store: &Arc<str>, term: Duration, outlet: Arc<Outlet>) -> Result<Self> {
        let key = |text, address| Ok(ServerKey { text: php_safe::plain_key(text)?, address, store: store.clone() });
        let values = request.values.into_iter().map(|text| key(text, None)).collect::<Result<_>>()?;

        // A lock is not renewed until its reads have ended, and a long thread may take until the timeout.
        let Some(read) = request.thread.filter(|_| term > TIMEOUT) else { return Ok(Self { values, thread: None }) };
        let thread = ThreadRead {
            key: key(read.key, read.address)?,
            operation: thread::Operation::Messages(Page::newest(read.last, outlet)),
            unless_stored: read.unless_stored.map(|text| key(text, None)).transpose()?,
        };
        Ok(Self { values, thread: Some(thread) })
    }
}

/// What a `get` of this stored text gives. A `get` gives null for a damaged value too, so that is left unread, and
/// null here always means that there is no value.
pub fn value_answer(key: &ServerKey, stored: Option<&[u8]>, now: Millis) -> Option<Answer> {
    if stored.is_none() {
        return Some(Answer::null());
    }
    let get = Request { operation: Operation::Session(session::Operation::Get), now: None, ttl_seconds: None };
    let answer = documents::apply(key, stored, slice::from_ref(&get), now).ok()?.answers.remove(0).ok()?;
    (answer != Answer::null()).then_some(answer)
}

impl Found {
    /// A list whose first item says what was read, and whose other items are the thread's entries.
    pub fn into_answer(self) -> Answer {
        let mut values = String::new();
        for value in self.values {
            let separator = if values.is_empty() { "" } else { "," };
            _ = match value {
                Some(Answer::Json(json)) => write!(values, "{separator}[{json}]"),
                _ => write!(values, "{separator}null"),
            };
        }
        let (thread, pages) = match self.thread {
            None => ("unread", Vec::new()),
            Some(answer) if answer == Answer::null() => ("streamed", Vec::new()),
            Some(Answer::Json(entries)) => ("included", vec![entries]),
            Some(Answer::Pages(pages)) => ("included", pages),
        };
        let first = format!(r#"[{{"values":[{values}],"thread":"{thread}"}}]"#);
        Answer::Pages([first].into_iter().chain(pages).collect())
    }
}
