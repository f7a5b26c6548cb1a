//! Wake-ups through LISTEN and NOTIFY.

use tokio::time::timeout;

use super::connection::fault;
use super::pooler;
use crate::storage::net::endpoint::ConnectError;
use crate::storage::net::postgres::{PostgresClient, PostgresUrl};
use crate::storage::server::backend::OnWakeup;
use crate::storage::server::failure::{TIMEOUT, no_answer};
use crate::storage::sql::network::Fault;

/// A notification's payload is its topic.
pub const CHANNEL: &str = "harness_wake";

pub async fn listen(url: &PostgresUrl, wake: OnWakeup<'_>) -> Result<(), Fault> {
    let subscribed =
        timeout(TIMEOUT, subscribe(url)).await.map_err(|_| Fault::Broken(no_answer(&url.endpoint.name)))?;
    let Some(mut connected) = subscribed? else { return Ok(()) };
    wake(None);
    while let Some(topic) = connected.notifications.recv().await {
        wake(Some(&topic));
    }
    Err(Fault::Broken(format!("{}: the connection that listens has closed", url.endpoint.name)))
}

/// `None` behind a pooler, where a LISTEN could stay on a connection that others then use.
async fn subscribe(url: &PostgresUrl) -> Result<Option<PostgresClient>, Fault> {
    let connected = url.connect().await.map_err(|error| match error {
        ConnectError::Driver(error) => fault(&url.endpoint, &error),
        ConnectError::Other(error) => Fault::Refused(error),
    })?;
    let listen_if_direct = async {
        if !pooler::is_direct(&connected.client).await? {
            return Ok(false);
        }
        connected.client.batch_execute(&format!("LISTEN {CHANNEL}")).await.map(|()| true)
    };
    let is_listening = listen_if_direct.await.map_err(|error| fault(&url.endpoint, &error))?;
    Ok(is_listening.then_some(connected))
}
