//! One store's keys on a Redis server.

use super::connection::Connections;
use crate::storage::server::token::lock_key;

pub struct Keyspace {
    pub connections: Connections,
    pub prefix: String,
}

impl Keyspace {
    pub fn value_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    /// A message's payload is the topic of a wake-up.
    pub fn wake_channel(&self) -> String {
        self.value_key("wake")
    }

    pub fn lock_key(&self, key: &str) -> String {
        self.value_key(&lock_key(key))
    }
}
