//! One store's keys on a Redis server.

use super::connection::Connections;
use super::receipts::SpentReceipts;
use crate::storage::server::token::lock_key;

pub struct Keyspace {
    pub connections: Connections,
    pub prefix: String,
    pub spent_receipts: SpentReceipts,
}

impl Keyspace {
    pub fn value_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    /// A message's payload is the topic of a wake-up.
    pub fn wake_channel(&self) -> String {
        self.value_key("wake")
    }

    /// A new key for one write's own use. No value's key starts as a lock's does.
    pub fn scratch_key(&self, purpose: &str) -> String {
        self.lock_key(&format!("{purpose}:{}", uuid::Uuid::new_v4()))
    }

    pub fn lock_key(&self, key: &str) -> String {
        self.value_key(&lock_key(key))
    }
}
