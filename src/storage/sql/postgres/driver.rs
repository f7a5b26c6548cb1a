//! Connecting, and transactions. Nothing here outlives a transaction, so PgBouncer may swap the server after each.

use std::sync::Arc;

use async_trait::async_trait;

use super::connection::{PostgresConnection, fault};
use super::dialect::{NOW, SYNC_THE_COMMIT};
use super::prepared::Prepared;
use crate::storage::net::endpoint::ConnectError;
use crate::storage::net::postgres::PostgresUrl;
use crate::storage::server::backend::OnWakeup;
use crate::storage::server::doubt::Fate;
use crate::storage::sql::network::{Connection, Driver, Fault, IDLE_TRANSACTION_SECONDS};
use crate::storage::sql::rows::{FromRow, Row, Rows};
use crate::storage::sql::session::{Evidence, each};
use crate::storage::sql::statement::{Statement, statement};
use crate::time::Millis;

pub struct PostgresDriver(pub Arc<PostgresUrl>);

/// A transaction, and what shows that the server which ran it is still the same.
struct Begun {
    id: i64,
    server_started_at: String,
    began_at: String,
}

impl FromRow for Begun {
    fn from_row(row: &mut Row) -> Self {
        Self { id: row.number().unwrap_or(0), server_started_at: row.text(), began_at: row.text() }
    }
}

#[async_trait]
impl Driver for PostgresDriver {
    fn name(&self) -> &str {
        &self.0.endpoint.name
    }

    async fn connect(&self) -> Result<Box<dyn Connection>, Fault> {
        match self.0.connect().await {
            Ok(connected) => {
                Ok(Box::new(PostgresConnection { connected, url: self.0.clone(), prepared: Prepared::new() }))
            }
            Err(ConnectError::Driver(error)) => Err(fault(&self.0.endpoint, &error)),
            Err(ConnectError::Other(error)) => Err(Fault::Refused(error)),
        }
    }

    async fn listen(&self, wake: OnWakeup<'_>) -> Result<(), Fault> {
        super::listening::listen(&self.0, wake).await
    }

    fn begin(&self) -> Vec<Statement> {
        let settings = statement!(
            "SELECT txid_current(), pg_postmaster_start_time(), now(),
             set_config('idle_in_transaction_session_timeout', '{IDLE_TRANSACTION_SECONDS}s', true), {SYNC_THE_COMMIT}"
        );
        vec![statement!("BEGIN ISOLATION LEVEL READ COMMITTED"), settings]
    }

    /// A key-share lock blocks a DELETE of the row, and lets its renewal through.
    fn assert_held(&self, own_row: Statement) -> Statement {
        own_row.inside("SELECT 1 / COUNT(*) FROM (SELECT 1 ", " FOR KEY SHARE) held")
    }

    fn commit_before(&self, deadline: Millis) -> Vec<Statement> {
        vec![statement!("SELECT 1 / ({NOW} < {deadline})::int; COMMIT")]
    }

    fn roll_back(&self) -> Vec<Statement> {
        vec![statement!("ROLLBACK")]
    }

    /// After a crash or a failover the transaction's id may have been given to another, so the server is
    /// believed only if neither has happened. Recovery from a crash resets its statistics.
    ///
    /// A transaction that is still waiting for us is ended, so that the next look finds it aborted.
    fn transaction_evidence(&self, begun: Vec<Rows>) -> Option<Evidence> {
        let [_, settings] = each(begun);
        let Begun { id, server_started_at, began_at } = settings.first()?;
        let status = statement!(
            "SELECT CASE txid_status(?) WHEN 'in progress' THEN (
               SELECT 'ended ' || COUNT(pg_terminate_backend(pid)) FROM pg_stat_activity
               WHERE backend_xid::text = ? AND wait_event = 'ClientRead'
             ) ELSE txid_status(?) END
             WHERE pg_postmaster_start_time() AT TIME ZONE 'UTC' = ?
             AND COALESCE(pg_stat_get_bgwriter_stat_reset_time() AT TIME ZONE 'UTC' < ?, true)",
            id,
            (id % (1 << 32)).to_string(),
            id,
            server_started_at,
            began_at
        );
        let judge = |results| {
            let [status] = each(results);
            match status.first::<String>().as_deref() {
                Some("committed") => Fate::Applied,
                Some("aborted") => Fate::Dead,
                _ => Fate::Unknown,
            }
        };
        Some(Evidence { statements: vec![status], judge: Box::new(judge) })
    }
}
