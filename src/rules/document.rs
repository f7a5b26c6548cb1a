use std::io::{self, Write};
use std::mem;

use super::session::Value;
use super::tasks::TaskList;
use super::thread::Transcript;
use super::{Answers, Request};
use crate::time::Millis;
use crate::{Error, Result, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Value,
    Tasks,
    Thread,
}

/// A stored payload, parsed as far as its rules need.
#[derive(Debug)]
pub enum Document {
    Value(Value),
    Tasks(TaskList),
    Thread(Transcript),
}

impl Document {
    pub fn empty(kind: Kind) -> Self {
        match kind {
            Kind::Value => Self::Value(Value::default()),
            Kind::Tasks => Self::Tasks(TaskList::default()),
            Kind::Thread => Self::Thread(Transcript::default()),
        }
    }

    pub fn parse(kind: Kind, payload: &str) -> Result<Self> {
        match kind {
            Kind::Value => json::parse(payload).map(Self::Value),
            Kind::Tasks => json::parse(payload).map(Self::Tasks),
            Kind::Thread => json::parse(payload).map(Self::Thread),
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Value(_) => Kind::Value,
            Self::Tasks(_) => Kind::Tasks,
            Self::Thread(_) => Kind::Thread,
        }
    }

    /// Applies requests in order, and also returns the last one that changed the document.
    pub fn apply_all<'a>(
        &mut self,
        batch: &'a [Request],
        now: Millis,
        locate: impl Fn(Error) -> Error,
    ) -> (Answers, Option<&'a Request>) {
        let mut last_writer = None;
        let apply = |request: &'a Request| {
            let answer = request.operation.apply(self, request.now.unwrap_or(now));
            if self.take_changed() {
                last_writer = Some(request);
            }
            answer.map_err(&locate)
        };
        (batch.iter().map(apply).collect(), last_writer)
    }

    /// Whether a rule has changed the document since this was last asked.
    pub fn take_changed(&mut self) -> bool {
        mem::take(match self {
            Self::Value(value) => &mut value.changed,
            Self::Tasks(list) => &mut list.changed,
            Self::Thread(transcript) => &mut transcript.changed,
        })
    }

    /// The length of the payload's text, to within its punctuation.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Value(value) => value.json().len(),
            Self::Tasks(list) => list.text_bytes(),
            Self::Thread(transcript) => transcript.text_bytes(),
        }
    }

    /// An estimate of the memory that the document holds.
    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Value(value) => value.json().len(),
            Self::Tasks(list) => list.memory_bytes(),
            Self::Thread(transcript) => transcript.memory_bytes(),
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Value(value) => out.write_all(value.json().as_bytes()),
            Self::Tasks(list) => list.write(out),
            Self::Thread(transcript) => transcript.write(out),
        }
    }

    /// Whether `write` would give exactly this text.
    pub fn is_written_as(&self, text: &[u8]) -> bool {
        json::writes_exactly(text, |out| self.write(out))
    }

    /// The payload's text, if it is within the size limit.
    #[expect(clippy::missing_panics_doc, reason = "text is written to memory, which cannot fail")]
    pub fn to_json(&self) -> Result<String> {
        json::check_size(self.text_bytes())?;
        let mut text = Vec::with_capacity(self.text_bytes() + 64);
        self.write(&mut text).expect("memory accepts every write");
        Ok(String::from_utf8(text).expect("documents hold UTF-8"))
    }
}
