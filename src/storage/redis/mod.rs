//! Redis, as PHP uses it.

mod admin;
mod commit;
mod connection;
mod documents;
mod edit;
mod keyspace;
mod lists;
mod locks;
mod predictions;
mod queue;
mod read_ahead;
mod receipts;
mod threads;
mod turn_write;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::admin::AdminRequest;
use super::net::redis::RedisUrl;
use super::server::ServerStore;
use super::server::backend::{Backend, EditAttempt, EditOutcome, OnWakeup, Put, ServerKey};
use super::server::failure::Attempt;
use super::server::queue::storage::QueueStorage;
use super::server::read_ahead::{Found, Reads};
use super::server::token::LockToken;
use super::server::turn_write::{Write, Written};
use crate::Result;
use crate::rules::{Answer, Kind, Operation, Request};
use connection::Connections;
use keyspace::Keyspace;
use receipts::SpentReceipts;

#[derive(Debug)]
pub struct RedisOptions {
    pub prefix: String,
    pub durable: bool,
}

pub fn open(url: &str, options: &RedisOptions) -> Result<ServerStore> {
    let parsed = RedisUrl::parse(url)?;
    let identity = format!("{} under [{}]", parsed.endpoint.name, options.prefix).into();
    let connections = Connections::new(parsed, options.durable);
    let keys = Keyspace { connections, prefix: options.prefix.clone(), spent_receipts: SpentReceipts::default() };
    Ok(ServerStore::shared(&format!("{url} {options:?}"), Redis { identity, keys }))
}

struct Redis {
    identity: Arc<str>,
    keys: Keyspace,
}

#[async_trait]
impl Backend for Redis {
    fn identity(&self) -> &Arc<str> {
        &self.identity
    }

    async fn read(&self, key: &ServerKey, request: &Arc<Request>) -> Attempt<Answer> {
        match &request.operation {
            Operation::Thread(operation) => threads::read(&self.keys, key, request, operation).await,
            _ => documents::read(&self.keys, key, request).await,
        }
    }

    async fn is_thread_outside_document(&self, key: &ServerKey) -> Attempt<bool> {
        lists::exists(&self.keys, key).await
    }

    async fn overwrite(&self, key: &ServerKey, put: Option<&Arc<Put>>, fences: &[LockToken]) -> Attempt<()> {
        documents::overwrite(&self.keys, key, put.map(Arc::as_ref), fences).await
    }

    async fn edit(&self, attempt: EditAttempt) -> Attempt<EditOutcome> {
        match attempt.edits.kind {
            Kind::Thread => threads::edit(&self.keys, &attempt).await,
            Kind::Value | Kind::Tasks => documents::edit(&self.keys, &attempt).await,
        }
    }

    async fn try_lock(&self, token: &LockToken, term: Duration) -> Attempt<Option<Instant>> {
        locks::try_take(&self.keys, token, term).await
    }

    async fn try_lock_and_read(
        &self,
        token: &LockToken,
        term: Duration,
        reads: &Arc<Reads>,
    ) -> Attempt<Option<(Instant, Found)>> {
        read_ahead::lock_and_read(&self.keys, token, term, reads).await
    }

    async fn write_turn(&self, write: &Write) -> Attempt<Option<Written>> {
        turn_write::write(&self.keys, write).await
    }

    fn leaves_receipts(&self) -> bool {
        true
    }

    async fn renew(&self, locks: &[(LockToken, Duration)]) -> Attempt<Vec<bool>> {
        locks::renew(&self.keys, locks).await
    }

    async fn owns(&self, token: &LockToken) -> Attempt<bool> {
        locks::owns(&self.keys, token).await
    }

    async fn unlock(&self, token: &LockToken) -> Attempt<bool> {
        locks::release(&self.keys, token).await
    }

    async fn admin(&self, request: &Arc<AdminRequest>) -> Attempt<Answer> {
        let answer = admin::answer(&self.keys, request).await;
        if let AdminRequest::Purge { keys, .. } = request.as_ref() {
            for text in keys.iter().cloned() {
                predictions::take(&ServerKey { text, address: None, store: self.identity.clone() });
            }
        }
        answer
    }

    fn queues(&self) -> &dyn QueueStorage {
        &self.keys
    }

    async fn listen(&self, wake: OnWakeup<'_>) -> Attempt<()> {
        self.keys.connections.listen(&self.keys.wake_channel(), wake).await
    }

    async fn answers(&self) -> bool {
        self.keys.connections.answers().await
    }

    fn distrust_connections(&self) {
        self.keys.connections.forget_shared();
    }

    async fn close(&self) {
        self.keys.connections.close();
    }
}
