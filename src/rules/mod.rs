//! Every decision about stored state, as pure functions that any store can drive.

pub mod budget;
pub mod conversation;
mod document;
mod pages;
pub mod parameters;
pub mod queue;
pub mod session;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod thread;
pub mod turn;

use std::sync::Arc;

use serde::Deserialize;

pub use document::{Document, Kind};
pub use pages::Outlet;
pub(crate) use pages::Pages;

use crate::time::Millis;
use crate::{Error, Result, json};

/// What a caller asks of one key. It arrives as JSON, such as `{"tasks":{"find":{"id":"t-1"}}}`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Operation {
    Session(session::Operation),
    Tasks(tasks::Operation),
    Thread(thread::Operation),
}

/// JSON text for the caller.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Json(String),
    /// One array in several parts, because a thread can be longer than a JavaScript string.
    Pages(Vec<String>),
}

/// One answer for each request of a batch, in order.
pub type Answers = Vec<Result<Answer>>;

impl Answer {
    pub(crate) fn null() -> Self {
        Self::json("null")
    }

    pub(crate) fn json(text: impl std::fmt::Display) -> Self {
        Self::Json(text.to_string())
    }
}

impl Operation {
    /// Parses an operation, and refuses one whose values may not be stored.
    pub fn parse(text: &str) -> Result<Self> {
        json::check_size(text.len())?;
        let operation = serde_json::from_str(text).map_err(Error::invalid)?;
        match &operation {
            Self::Session(operation) => operation.check()?,
            Self::Thread(operation) => operation.check()?,
            Self::Tasks(tasks::Operation::Add { id: Some(id), .. }) if id.is("") => {
                return Err(Error::invalid("a task's id must not be empty"));
            }
            Self::Tasks(_) => {}
        }
        Ok(operation)
    }

    /// Has a read of a thread send its pages to `outlet` as they are made.
    #[must_use]
    pub fn streaming_to(mut self, outlet: Option<Arc<Outlet>>) -> Self {
        if let Self::Thread(thread::Operation::Messages(page)) = &mut self {
            page.outlet = outlet;
        }
        self
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Session(_) => Kind::Value,
            Self::Tasks(_) => Kind::Tasks,
            Self::Thread(_) => Kind::Thread,
        }
    }

    /// Whether the operation may write, and so needs the key's lock.
    pub fn is_edit(&self) -> bool {
        match self {
            Self::Session(operation) => operation.is_edit(),
            Self::Tasks(operation) => operation.is_edit(),
            Self::Thread(operation) => operation.is_edit(),
        }
    }

    /// Runs the rule. A refusal can still change the document, so ask `Document::take_changed` either way.
    ///
    /// # Panics
    /// If the document was loaded as another kind than this operation's.
    pub fn apply(&self, document: &mut Document, now: Millis) -> Result<Answer> {
        match (self, document) {
            (Self::Session(operation), Document::Value(value)) => operation.apply(value, now),
            (Self::Tasks(operation), Document::Tasks(list)) => operation.apply(list, now),
            (Self::Thread(operation), Document::Thread(transcript)) => operation.apply(transcript, now),
            _ => panic!("a document was loaded as the wrong kind"),
        }
    }
}

/// An operation with the options that its caller chose.
#[derive(Debug)]
pub struct Request {
    pub operation: Operation,
    /// Replaces the system clock.
    pub now: Option<Millis>,
    /// How long the document lives if the operation writes it.
    pub ttl_seconds: Option<f64>,
}

impl Request {
    pub fn starts_thread_over(&self) -> bool {
        matches!(&self.operation, Operation::Thread(operation) if operation.starts_over())
    }
}
