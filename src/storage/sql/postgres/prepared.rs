//! The statements that one connection has prepared, which the server then need not parse and plan again.
//!
//! Behind a pooler none is, since its name could mean nothing on the next server connection, or another statement.

use std::num::NonZeroUsize;

use futures_util::future::join_all;
use lru::LruCache;
use tokio_postgres::Client;

use super::connection::numbered;
use super::pooler;
use crate::storage::sql::statement::Statement;

const MOST_STATEMENTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// A statement with more serves a large group, whose exact shape seldom comes again.
const MOST_PARAMETERS: usize = 32;

pub struct Prepared {
    /// `None` until it has been asked.
    is_direct: Option<bool>,
    by_sql: LruCache<String, tokio_postgres::Statement>,
}

impl Prepared {
    pub fn new() -> Self {
        Self { is_direct: None, by_sql: LruCache::new(MOST_STATEMENTS) }
    }

    pub fn find(&mut self, statement: &Statement) -> Option<tokio_postgres::Statement> {
        self.by_sql.get(&statement.sql).cloned()
    }

    /// Prepares these for the next time. It is sent behind the request that runs them, so it adds no round trip.
    pub async fn learn(&mut self, client: &Client, statements: &[Statement]) {
        match self.is_direct {
            None => self.is_direct = pooler::is_direct(client).await.ok(),
            Some(false) => {}
            Some(true) => {
                let is_new = |statement: &&Statement| {
                    (1..=MOST_PARAMETERS).contains(&statement.parameters.len()) && !self.by_sql.contains(&statement.sql)
                };
                let preparing = statements.iter().filter(is_new).map(|statement| async {
                    Some((statement.sql.clone(), client.prepare(&numbered(&statement.sql)).await.ok()?))
                });
                for (sql, prepared) in join_all(preparing).await.into_iter().flatten() {
                    self.by_sql.put(sql, prepared);
                }
            }
        }
    }

    /// A prepared statement keeps its types, so it can fail after a table has been altered.
    pub fn forget_all(&mut self) {
        self.by_sql.clear();
    }
}
