//! Job queues, on any `QueueStorage`.
//!
//! A round trip and a sync cost far more than a job does. So the adds that wait together in a process share one
//! transaction (`adding`), and a worker stores every outcome that it has and claims for every free slot in one
//! (`worker`).

mod adding;
mod holdings;
mod listing;
mod renewal;
mod requests;
pub(in crate::storage) mod storage;
mod transfer;
mod upkeep;
mod worker;

use std::sync::Arc;

pub(super) use adding::Adding;
pub use worker::QueueWorker;
#[cfg(test)]
pub use {
    holdings::{News, Report},
    requests::{JobPage, QueueRequest},
    transfer::{ExportedPage, ImportedJobs, JobCheck},
};

use super::operations::Server;
use crate::Result;
use crate::rules::queue::{Job, Place, Stage};
use storage::{Exchange, Exchanged, QueueStorage};

/// How many of these sizes go into one answer. It takes no more once it has 32 MiB, so that it fits in a JavaScript
/// string.
fn count_that_fit(sizes: impl Iterator<Item = usize>) -> usize {
    const FULL_ANSWER_BYTES: usize = 32 << 20;
    let (mut count, mut bytes) = (0, 0);
    for size in sizes {
        if bytes >= FULL_ANSWER_BYTES {
            break;
        }
        count += 1;
        bytes += size;
    }
    count
}

/// A store's queues.
pub struct Queues(pub(super) Arc<Server>);

/// One queue's operations, each repeated while that is safe.
#[derive(Clone)]
struct Queue {
    server: Arc<Server>,
    name: String,
}

impl Queue {
    fn storage(&self) -> &dyn QueueStorage {
        self.server.backend.queues()
    }

    fn wake_workers(&self) {
        self.server.wakeups.wake(Some(&self.name));
    }

    async fn exchange(&self, exchange: &Exchange) -> Result<Exchanged> {
        let exchanged = self.server.retrying(|| self.storage().exchange(&self.name, exchange)).await?;
        if exchange.makes_work() {
            self.wake_workers();
        }
        Ok(exchanged)
    }

    async fn find(&self, ids: &[String]) -> Result<Vec<Job>> {
        let mut found = Vec::new();
        for some in ids.chunks(500) {
            found.extend(self.server.retrying(|| self.storage().find(&self.name, some)).await?);
        }
        Ok(found)
    }

    async fn page(&self, stage: Stage, after: Place, limit: usize) -> Result<Vec<Job>> {
        self.server.retrying(|| self.storage().page(&self.name, stage, after, limit)).await
    }
}
