//! What every native store offers. Each method returns at once and replies from another thread.

use std::sync::Arc;

use serde::Deserialize;

use crate::json::Text;
use crate::rules::{Answer, Outlet};
use crate::survey::Inquiry;
use crate::time::Millis;
use crate::{Reply, Result};

#[derive(Debug, Clone)]
pub struct Key {
    pub text: String,
    /// As `JSON.stringify` writes it, which keeps a lone surrogate that `text` cannot.
    pub json: String,
}

/// Whose thread a key names. The key itself holds only a digest of the type.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Owner {
    #[serde(rename = "type")]
    pub participant_type: Text,
    pub id: Text,
    pub scope: Text,
}

/// An operation as it arrives, with the circumstances that its caller chose.
#[derive(Debug, Default)]
pub struct Call {
    pub operation: String,
    /// Replaces the system clock.
    pub now: Option<Millis>,
    /// How long the document lives if the operation writes it.
    pub ttl_seconds: Option<f64>,
    /// The caller has the key's lock already.
    pub held: bool,
    pub owner: Option<Owner>,
    pub outlet: Option<Arc<Outlet>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Terms {
    pub ttl_seconds: f64,
    pub wait_seconds: f64,
}

impl Default for Terms {
    fn default() -> Self {
        Self { ttl_seconds: 10.0, wait_seconds: 5.0 }
    }
}

/// A key's lock. Dropping it releases the key too.
pub trait Lock: Send {
    /// Frees the key, and fails if the lock had been lost.
    fn release(self: Box<Self>, reply: Reply<()>);
}

pub trait Store: Send + Sync {
    fn put(&self, key: Key, payload: String, ttl_seconds: Option<f64>, reply: Reply<()>);

    fn forget(&self, key: Key, reply: Reply<()>);

    /// Runs a rule. An edit takes the key's lock; a read takes none.
    fn run(&self, key: Key, call: Call, reply: Reply<Answer>);

    /// Whether the key's thread is kept outside its document, where `get` and `put` cannot reach it.
    fn has_log(&self, key: Key, reply: Reply<bool>);

    fn lock(&self, key: Key, terms: Terms, reply: Reply<Box<dyn Lock>>);

    /// Fails if this process has taken the key's lock and is known to have lost it. Never waits on a network.
    fn verify_held(&self, key: Key) -> Result<()>;

    fn survey(&self, inquiry: Inquiry, reply: Reply<Answer>);

    /// Frees caches and connections. The store stays usable.
    fn close(&self, reply: Reply<()>);

    /// The same for two stores of this process exactly when they are known to share their locks.
    fn identity(&self) -> String;
}
