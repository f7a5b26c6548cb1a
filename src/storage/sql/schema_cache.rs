//! The last reading of a database's schema.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::network::Purpose;
use super::schema::{SchemaInfo, Settings};
use super::session::SqlSession;
use crate::storage::server::clock::READING_LIFETIME;
use crate::storage::server::failure::Attempt;

/// The schema is read with the clock, and as often, which is also how soon a migration is noticed.
pub struct SchemaCache {
    settings: Settings,
    /// With the time until which it is trusted.
    last_read: Mutex<Option<(Arc<SchemaInfo>, Instant)>>,
}

impl SchemaCache {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self { settings, last_read: Mutex::default() })
    }

    pub async fn get(&self, session: &mut dyn SqlSession, purpose: Purpose) -> Attempt<Arc<SchemaInfo>> {
        // A renewal has no time to spare, and reads the clock by itself.
        let is_usable = |(_, until): &(_, Instant)| purpose == Purpose::Renewal || Instant::now() < *until;
        let cached = self.last_read.lock().clone().filter(is_usable);
        if let Some((schema, _)) = cached {
            return Ok(schema);
        }
        let schema = Arc::new(SchemaInfo::read(session, &self.settings).await?);
        *self.last_read.lock() = Some((schema.clone(), Instant::now() + READING_LIFETIME));
        Ok(schema)
    }

    pub fn distrust(&self) {
        if let Some((_, until)) = self.last_read.lock().as_mut() {
            *until = Instant::now();
        }
    }
}
