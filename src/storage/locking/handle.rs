//! Held locks, and the writes that are made under them.
//!
//! Any lock can be lost: a peer may remove it, or it may expire while its server is out of reach. So a
//! write carries a handle on each lock that it is made under, its *fences*, and applies only if all of
//! them are still held. The caller passes the handles in; nothing looks a lock up by its key.

use std::pin::Pin;
use std::sync::Arc;

use crate::storage::runtime::Reply;
use crate::{Error, Result, key};

/// How long a lock outlives a holder that dies, and how long its taker waits for it.
#[derive(Debug, Clone, Copy)]
pub struct LockOptions {
    pub ttl_seconds: f64,
    pub wait_seconds: f64,
}

impl Default for LockOptions {
    fn default() -> Self {
        Self { ttl_seconds: 10.0, wait_seconds: 5.0 }
    }
}

/// Owns a key's lock. Dropping it releases the key too.
pub trait Lock: Send {
    /// `None` for a lock whose ttl is 0 or less, which expires as it is taken and guards nothing.
    fn handle(&self) -> Option<LockHandle>;

    /// Frees the key, and fails if the lock had been lost.
    fn release(self: Box<Self>, reply: Reply<()>);
}

/// Refers to a lock, and does not keep it held.
pub type LockHandle = Arc<dyn HeldLock>;

pub type Confirmation = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// How far a release has got that travels with a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    Sent,
    Made,
    NotMade,
}

pub trait HeldLock: Send + Sync {
    fn key(&self) -> &str;

    /// The `Store::identity` of the store that has the lock.
    fn store(&self) -> &str;

    /// What a database or Redis knows this holder by, so that a write there can check the lock itself.
    fn token(&self) -> Option<&str>;

    /// Whether its holder has given the lock up without having lost it.
    fn is_released(&self) -> bool;

    /// Whether the lock is known to be lost. Never waits on a network.
    fn is_lost(&self) -> bool;

    /// Asks the lock's store, and fails unless the lock is still held or has been released.
    fn confirm(self: Arc<Self>) -> Confirmation;

    /// Once it is `Made`, `Lock::release` has nothing left to ask of the store.
    fn note_release(&self, _release: Release) {}

    fn lost(&self) -> Error {
        Error::LockLost { key: self.key().to_owned() }
    }
}

/// The locks that guard one write.
#[derive(Clone, Default)]
pub struct Fences(Vec<LockHandle>);

impl Fences {
    /// Of the locks that the caller is inside, those on `key` or on its session.
    pub fn covering(key: &str, mut held: Vec<LockHandle>) -> Self {
        held.retain(|lock| key::lock_covers(lock.key(), key));
        Self(held)
    }

    /// A holder need not wait for a write before it releases its lock, and that write is then under no lock.
    pub fn unreleased(&self) -> impl Iterator<Item = &LockHandle> {
        self.0.iter().filter(|lock| !lock.is_released())
    }

    /// Whether one of them is this store's lock on the key itself.
    pub fn hold(&self, store: &str, key: &str) -> bool {
        self.0.iter().any(|lock| lock.key() == key && lock.store() == store)
    }

    /// Confirms the locks that other stores have. A write checks its own store's locks as it commits.
    pub async fn confirm_outside(&self, store: &str) -> Result<()> {
        let outside: Vec<_> = self.unreleased().filter(|lock| lock.store() != store).cloned().collect();
        for lock in outside {
            lock.confirm().await?;
        }
        Ok(())
    }
}

impl PartialEq for Fences {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }
}
