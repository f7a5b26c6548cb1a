//! Connecting, and transactions.

use std::sync::Arc;

use async_trait::async_trait;
use mysql_async::prelude::Queryable;

use super::assertions::{assert_found, fail_if};
use super::connection::{MySqlConnection, fault};
use super::dialect::NOW;
use crate::storage::net::endpoint::ConnectError;
use crate::storage::net::mysql::MySqlUrl;
use crate::storage::sql::network::{Connection, Driver, Fault, IDLE_TRANSACTION_SECONDS};
use crate::storage::sql::rows::Rows;
use crate::storage::sql::session::Evidence;
use crate::storage::sql::statement::{Statement, statement};
use crate::time::Millis;

/// How long the server keeps a silent connection that has no transaction open.
const IDLE_SECONDS: u64 = 30;

/// Lasts until the transaction ends. One second is the least that MySQL allows.
pub const SHORTEN_LOCK_WAITS: &str = "SET SESSION innodb_lock_wait_timeout = 1";

/// The server has no settings that end with a transaction, so this undoes `begin`'s and `SHORTEN_LOCK_WAITS`.
fn restore_settings() -> Statement {
    statement!("SET SESSION wait_timeout = {IDLE_SECONDS}, SESSION innodb_lock_wait_timeout = DEFAULT")
}

pub struct MySqlDriver(pub Arc<MySqlUrl>);

#[async_trait]
impl Driver for MySqlDriver {
    fn name(&self) -> &str {
        &self.0.endpoint.name
    }

    async fn connect(&self) -> Result<Box<dyn Connection>, Fault> {
        let endpoint = &self.0.endpoint;
        let mut connection = self.0.connect().await.map_err(|error| match error {
            ConnectError::Driver(error) => fault(endpoint, &error),
            ConnectError::Other(error) => Fault::Refused(error),
        })?;
        // The character set and the mode are also what the escaping of parameters assumes.
        let settings = format!(
            "SET NAMES utf8mb4, SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', SESSION autocommit = 1,
             SESSION time_zone = '+00:00', SESSION wait_timeout = {IDLE_SECONDS};
             SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
        );
        connection.query_drop(settings).await.map_err(|error| fault(endpoint, &error))?;
        Ok(Box::new(MySqlConnection { connection, url: self.0.clone() }))
    }

    fn begin(&self) -> Vec<Statement> {
        vec![statement!("SET SESSION wait_timeout = {IDLE_TRANSACTION_SECONDS}"), statement!("START TRANSACTION")]
    }

    /// The share lock also blocks the row's renewal, but the commit follows in the same packet.
    fn assert_held(&self, own_row: Statement) -> Statement {
        assert_found(own_row.then("LOCK IN SHARE MODE", []))
    }

    fn commit_before(&self, deadline: Millis) -> Vec<Statement> {
        vec![restore_settings(), fail_if(&format!("{NOW} >= {deadline}")), statement!("COMMIT")]
    }

    fn roll_back(&self) -> Vec<Statement> {
        vec![statement!("ROLLBACK"), restore_settings()]
    }

    fn transaction_evidence(&self, _: Vec<Rows>) -> Option<Evidence> {
        None
    }
}
