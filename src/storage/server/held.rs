//! A server's lock while this process holds it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::backend::ServerKey;
use super::fairness;
use super::renewal::{Renewals, RenewedLock};
use super::token::LockToken;
use crate::storage::locking::handle::{Confirmation, HeldLock, Lock, LockHandle, Release};
use crate::{Reply, Result};

struct ServerLock {
    key: ServerKey,
    renewals: Arc<Renewals>,
    renewed: Arc<RenewedLock>,
    taken_at: Instant,
    is_released: AtomicBool,
    /// A write has taken the release to the server with it.
    is_removed: AtomicBool,
}

impl ServerLock {
    /// Says whether the lock had lasted. It is renewed until then, as the unlock may wait for a connection.
    async fn unlock(&self, was_safe: bool) -> bool {
        let server = &self.renewals.server;
        let attempts = AtomicUsize::new(0);
        let attempt = || {
            attempts.fetch_add(1, Ordering::Relaxed);
            server.backend.unlock(&self.renewed.token)
        };
        let outcome = if self.is_removed.load(Ordering::Relaxed) { Ok(true) } else { server.retrying(attempt).await };
        self.renewals.stop(&self.renewed);
        fairness::note_release(&self.key, self.taken_at);
        let lasted = match outcome {
            Ok(true) => true,
            Ok(false) if attempts.load(Ordering::Relaxed) == 1 => false,
            // An attempt that lost its answer may be what removed the lock. With the server away, the
            // lock runs out by itself. In both cases it lasted if its last renewal did.
            Ok(false) | Err(_) => was_safe,
        };
        if !lasted {
            self.renewed.mark_lost();
        }
        self.is_released.store(lasted, Ordering::Relaxed);
        lasted
    }

    async fn ask_server(&self) -> Result<()> {
        let server = &self.renewals.server;
        let is_ours = server.retrying(|| server.backend.owns(&self.renewed.token)).await?;
        if is_ours || self.is_released() { Ok(()) } else { Err(self.lost()) }
    }
}

impl HeldLock for ServerLock {
    fn key(&self) -> &str {
        &self.key.text
    }

    fn store(&self) -> &str {
        &self.key.store
    }

    fn token(&self) -> Option<&str> {
        Some(&self.renewed.token.value)
    }

    fn is_released(&self) -> bool {
        self.is_released.load(Ordering::Relaxed)
    }

    fn is_lost(&self) -> bool {
        !self.is_released() && !self.renewed.is_safe()
    }

    /// A renewal may find the lock gone before the write is answered, so it counts as released from when that is sent.
    fn note_release(&self, release: Release) {
        self.is_released.store(release != Release::NotMade, Ordering::Relaxed);
        self.is_removed.store(release == Release::Made, Ordering::Relaxed);
    }

    /// The caller may be on another store's thread, and a connection belongs to the thread that opened it.
    fn confirm(self: Arc<Self>) -> Confirmation {
        let (answer, answered) = oneshot::channel();
        let lock = self.clone();
        self.renewals.server.spawn(async move { _ = answer.send(lock.ask_server().await) });
        Box::pin(async move { answered.await.unwrap_or_else(|_| Err(self.lost())) })
    }
}

/// Owns the lock, and the head of the key's queue with it.
pub struct Hold(Option<(Arc<ServerLock>, Box<dyn Send>)>);

impl Hold {
    pub fn new(
        renewals: Arc<Renewals>,
        key: ServerKey,
        (token, term): (LockToken, Duration),
        taken_at: Instant,
        queue_head: impl Send + 'static,
    ) -> Self {
        let renewed = renewals.start(token, term, taken_at);
        let lock = ServerLock { key, renewals, renewed, taken_at, is_released: false.into(), is_removed: false.into() };
        Self(Some((Arc::new(lock), Box::new(queue_head))))
    }

    fn release_with(&mut self, reply: Reply<()>) {
        let Some((lock, queue_head)) = self.0.take() else { return };
        let was_safe = !lock.is_lost();
        lock.is_released.store(was_safe, Ordering::Relaxed);
        lock.renewals.server.clone().spawn(async move {
            let lasted = lock.unlock(was_safe).await;
            drop(queue_head);
            reply(if lasted { Ok(()) } else { Err(lock.lost()) });
        });
    }
}

impl Lock for Hold {
    fn handle(&self) -> Option<LockHandle> {
        self.0.as_ref().map(|(lock, _)| lock.clone() as LockHandle)
    }

    fn release(mut self: Box<Self>, reply: Reply<()>) {
        self.release_with(reply);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.release_with(Box::new(drop));
    }
}

/// A lock whose ttl is 0 or less. It expired as it was taken, so it is not renewed and cannot be lost.
pub struct ExpiredHold {
    pub renewals: Arc<Renewals>,
    pub token: LockToken,
}

impl Lock for ExpiredHold {
    fn handle(&self) -> Option<LockHandle> {
        None
    }

    fn release(self: Box<Self>, reply: Reply<()>) {
        self.renewals.server.clone().spawn(async move {
            _ = self.renewals.server.backend.unlock(&self.token).await;
            reply(Ok(()));
        });
    }
}
