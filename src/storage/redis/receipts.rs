//! Receipts, which show whether a turn's write was made when its answer is lost.
//!
//! Such a write may release the session's lock, and other workers can then change or erase all that it wrote. So it
//! also stores a receipt, under a key that nobody else knows. It is refused if that key is taken, so its sender can
//! settle it at once: whichever of the two reaches the key first decides.

use std::mem;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Commands;
use super::keyspace::Keyspace;
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::Attempt;

/// Longer than a write's deadline and the timeouts of one last look at it, together.
pub const LIFETIME_MILLIS: u64 = 60_000;

/// What `turn-write.lua` stores.
const WRITTEN: &str = "written";

pub struct Receipt {
    pub key: String,
    kept_until: Instant,
}

impl Receipt {
    /// For a write that is about to be sent.
    pub fn new(keys: &Keyspace) -> Self {
        Self { key: keys.scratch_key("receipt"), kept_until: Instant::now() + Duration::from_millis(LIFETIME_MILLIS) }
    }

    /// If the write has not been made, it no longer can be.
    pub async fn cancel_unless_written(&self, keys: &Keyspace) -> Attempt<Fate> {
        let mut commands = Commands::plain();
        commands.pipeline.cmd("SET").arg((&self.key, "cancelled", "NX", "PX", LIFETIME_MILLIS)).ignore();
        commands.pipeline.get(&self.key);
        let (found,): (Option<String>,) = keys.connections.query(&commands).await?;
        Ok(match found.as_deref() {
            Some(WRITTEN) => Fate::Applied,
            Some(_) if Instant::now() < self.kept_until => Fate::Dead,
            _ => Fate::Unknown,
        })
    }
}

/// The keys of receipts that are no longer needed. The next write removes them, so that they do not pile up.
#[derive(Default)]
pub struct SpentReceipts(Mutex<Vec<String>>);

impl SpentReceipts {
    pub fn add(&self, receipt: Receipt) {
        self.0.lock().push(receipt.key);
    }

    pub fn take(&self) -> Vec<String> {
        mem::take(&mut self.0.lock())
    }
}
