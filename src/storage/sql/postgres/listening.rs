//! Wake-ups through LISTEN and NOTIFY.

use tokio::time::timeout;
use tokio_postgres::SimpleQueryMessage;

use super::connection::fault;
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

/// `None` behind a pooler in transaction mode, where a LISTEN would stay on a connection that others then use.
/// A pooler shows itself by giving two clients the same server process, or one client two.
async fn subscribe(url: &PostgresUrl) -> Result<Option<PostgresClient>, Fault> {
    let connect = || async {
        url.connect().await.map_err(|error| match error {
            ConnectError::Driver(error) => fault(&url.endpoint, &error),
            ConnectError::Other(error) => Fault::Refused(error),
        })
    };
    let (own, other) = (connect().await?, connect().await?);
    let listen_unless_pooled = async {
        let (first, others, second) = (process_of(&own).await?, process_of(&other).await?, process_of(&own).await?);
        if first == others || first != second {
            return Ok(false);
        }
        own.client.batch_execute(&format!("LISTEN {CHANNEL}")).await.map(|()| true)
    };
    let is_listening = listen_unless_pooled.await.map_err(|error| fault(&url.endpoint, &error))?;
    Ok(is_listening.then_some(own))
}

async fn process_of(connected: &PostgresClient) -> Result<Option<String>, tokio_postgres::Error> {
    let messages = connected.client.simple_query("SELECT pg_backend_pid()").await?;
    Ok(messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    }))
}
