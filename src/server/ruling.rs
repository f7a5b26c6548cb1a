//! Runs rules on a value that a server has just sent. A long one that this process has seen before, to
//! the byte, is not parsed again.

use std::sync::LazyLock;

use lru::LruCache;
use parking_lot::Mutex;

use super::backend::Place;
use crate::rules::{Answers, Document, Request};
use crate::{Result, time};

const MAX_BYTES: usize = 32 << 20;

/// Anything shorter is parsed as fast as it is looked up.
const SHORTEST_KEPT: usize = 2048;

struct Parsed {
    text: String,
    document: Document,
}

impl Parsed {
    fn bytes(&self) -> usize {
        self.text.len() + self.document.memory_bytes()
    }
}

/// By key, with their total size.
static KEPT: LazyLock<Mutex<(LruCache<String, Parsed>, usize)>> =
    LazyLock::new(|| Mutex::new((LruCache::unbounded(), 0)));

pub struct Ruling {
    pub answers: Answers,
    /// The payload to store and its ttl, if a rule changed it.
    pub write: Option<(String, Option<f64>)>,
}

pub fn rule(place: &Place, stored: Option<&str>, batch: &[Request]) -> Result<Ruling> {
    let kind = batch[0].operation.kind();
    let known = take(&place.key).filter(|known| known.document.kind() == kind && stored == Some(&known.text));
    let mut parsed = match (known, stored) {
        (Some(known), _) => known,
        (None, Some(text)) => {
            Parsed { document: Document::parse(kind, text).map_err(|error| place.blame(error))?, text: text.to_owned() }
        }
        (None, None) => Parsed { document: Document::empty(kind), text: String::new() },
    };
    let (answers, writer) = parsed.document.apply_all(batch, time::now(), |error| place.blame(error));
    if writer.is_some() {
        parsed.text = parsed.document.to_json()?;
    }
    let write = writer.map(|writer| (parsed.text.clone(), writer.ttl_seconds));
    keep(&place.key, parsed);
    Ok(Ruling { answers, write })
}

/// The key is being replaced or removed, so what was kept for it would only take up room.
pub fn discard(key: &str) {
    take(key);
}

fn take(key: &str) -> Option<Parsed> {
    let (kept, bytes) = &mut *KEPT.lock();
    kept.pop(key).inspect(|parsed| *bytes -= parsed.bytes())
}

fn keep(key: &str, parsed: Parsed) {
    if parsed.text.len() < SHORTEST_KEPT || parsed.bytes() > MAX_BYTES {
        return;
    }
    let (kept, bytes) = &mut *KEPT.lock();
    *bytes += parsed.bytes();
    *bytes -= kept.put(key.to_owned(), parsed).map_or(0, |replaced| replaced.bytes());
    while *bytes > MAX_BYTES
        && let Some((_, oldest)) = kept.pop_lru()
    {
        *bytes -= oldest.bytes();
    }
}
