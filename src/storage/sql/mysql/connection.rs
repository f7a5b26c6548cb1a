//! Running statements on MySQL, and reading its values and errors.
//!
//! Prepared statements take a round trip each. So small statements are sent together as text, with their
//! parameters escaped by the driver, and the server stops at the first that fails.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{Conn, QueryResult, Value};

use crate::Error;
use crate::storage::net::endpoint::Endpoint;
use crate::storage::net::mysql::MySqlUrl;
use crate::storage::sql::network::{Connection, Fault, FaultAt};
use crate::storage::sql::rows::Sink;
use crate::storage::sql::statement::{Parameter, Statement};

/// Below any release's default limit, so only a larger statement costs the round trip to ask for it.
const ALWAYS_ALLOWED_PACKET: usize = 1 << 20;

/// A statement this large is prepared and sent alone, since escaping and parsing it would cost more.
const LARGE_STATEMENT_BYTES: usize = 64 << 10;

/// Escaping can double a text, and a packet may go over this by one statement and by `COMMIT_BYTES`.
const BYTES_PER_PACKET: usize = ALWAYS_ALLOWED_PACKET / 4;

/// More than the fences and tests that end a commit, even that of a full group of turns.
const COMMIT_BYTES: usize = 128 << 10;

const PARAMETER_OVERHEAD: usize = 32;

pub struct MySqlConnection {
    pub connection: Conn,
    pub url: Arc<MySqlUrl>,
}

#[async_trait]
impl Connection for MySqlConnection {
    async fn run(&mut self, statements: &[Statement], sinks: &mut [Sink<'_>]) -> Result<(), FaultAt> {
        let mut start = 0;
        while start < statements.len() {
            let end = start + packet_length(&statements[start..]);
            let sent = self.send(&statements[start..end], &mut sinks[start..end]).await;
            sent.map_err(|FaultAt { statement, fault }| FaultAt { statement: start + statement, fault })?;
            start = end;
        }
        Ok(())
    }

    fn is_closed(&self) -> Option<bool> {
        None
    }
}

/// How many of these statements go into the next packet. Only a large statement ends it within the last
/// `COMMIT_BYTES`, so the tests of a commit are never parted from its COMMIT.
fn packet_length(statements: &[Statement]) -> usize {
    let total: usize = statements.iter().map(byte_count).sum();
    let mut bytes = 0;
    for (index, statement) in statements.iter().enumerate() {
        let size = byte_count(statement);
        if size >= LARGE_STATEMENT_BYTES {
            return index.max(1);
        }
        let is_near_end = total - bytes <= COMMIT_BYTES;
        if bytes > BYTES_PER_PACKET && !is_near_end {
            return index;
        }
        bytes += size;
    }
    statements.len()
}

fn byte_count(statement: &Statement) -> usize {
    let length = |parameter: &Parameter| if let Parameter::Text(text) = parameter { text.len() } else { 0 };
    statement.sql.len() + statement.parameters.iter().map(|one| length(one) + PARAMETER_OVERHEAD).sum::<usize>()
}

impl MySqlConnection {
    async fn send(&mut self, statements: &[Statement], sinks: &mut [Sink<'_>]) -> Result<(), FaultAt> {
        let Self { connection, url } = self;
        let endpoint = &url.endpoint;
        match statements {
            [large] if byte_count(large) >= LARGE_STATEMENT_BYTES => {
                check_size(connection, endpoint, byte_count(large))
                    .await
                    .map_err(|fault| FaultAt { statement: 0, fault })?;
                let parameters: Vec<_> = large.parameters.iter().map(value).collect();
                collect(connection.exec_iter(large.sql.as_str(), parameters).await, endpoint, sinks).await
            }
            _ => {
                let text = statements.iter().map(with_parameters).collect::<Vec<_>>().join(";\n");
                collect(connection.query_iter(text).await, endpoint, sinks).await
            }
        }
    }
}

fn with_parameters(statement: &Statement) -> String {
    let mut parts = statement.sql.split('?');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for (parameter, part) in statement.parameters.iter().zip(parts) {
        text.extend([value(parameter).as_sql(false).as_str(), part]);
    }
    text
}

/// Reads one result for each sink.
async fn collect(
    results: mysql_async::Result<QueryResult<'_, 'static, impl Protocol>>,
    endpoint: &Endpoint,
    sinks: &mut [Sink<'_>],
) -> Result<(), FaultAt> {
    let mut results = results.map_err(|error| FaultAt { statement: 0, fault: fault(endpoint, &error) })?;
    for (statement, sink) in sinks.iter_mut().enumerate() {
        // These describe the current result, and the call that ends it moves on to the next.
        sink.rows.changed = results.affected_rows();
        sink.rows.inserted_id = results.last_insert_id().map(u64::cast_signed);
        while let Some(row) =
            results.next().await.map_err(|error| FaultAt { statement, fault: fault(endpoint, &error) })?
        {
            let cells = row.unwrap().into_iter().map(cell).collect::<crate::Result<_>>();
            sink.push(cells.map_err(|error| FaultAt { statement, fault: Fault::Refused(error) })?);
        }
    }
    Ok(())
}

/// The server hangs up on a packet that is too large, which would look like an outage in mid-write.
async fn check_size(connection: &mut Conn, endpoint: &Endpoint, size: usize) -> Result<(), Fault> {
    if size < ALWAYS_ALLOWED_PACKET {
        return Ok(());
    }
    let limit = connection.query_first::<usize, _>("SELECT @@max_allowed_packet").await;
    match limit.map_err(|error| fault(endpoint, &error))? {
        Some(limit) if size > limit => Err(Fault::Refused(Error::LimitExceeded {
            detail: format!("{}: a write of {size} bytes is over the max_allowed_packet of {limit}", endpoint.name),
        })),
        _ => Ok(()),
    }
}

fn value(parameter: &Parameter) -> Value {
    match parameter {
        Parameter::Null => Value::NULL,
        Parameter::Integer(integer) => Value::Int(*integer),
        Parameter::Text(text) => Value::from(text.as_str()),
    }
}

/// A prepared statement gives numbers and times as such, and their literals are what a text result holds.
fn cell(value: Value) -> crate::Result<Option<Cow<'static, str>>> {
    match value {
        Value::NULL => Ok(None),
        Value::Bytes(bytes) => Ok(Some(String::from_utf8(bytes).map_err(Error::unmappable)?.into())),
        other => Ok(Some(other.as_sql(true).trim_matches('\'').to_owned().into())),
    }
}

pub fn fault(endpoint: &Endpoint, error: &mysql_async::Error) -> Fault {
    let mysql_async::Error::Server(refusal) = error else { return Fault::Broken(endpoint.describe(error)) };
    let cause = endpoint.describe(refusal);
    match refusal.code {
        // A shutdown, or a connection that was killed or timed out.
        1053 | 1927 | 4031 => Fault::Broken(cause),
        // Too many connections: in all, or for this user.
        1040 | 1203 => Fault::Full(cause),
        1226 if refusal.message.contains("max_user_connections") => Fault::Full(cause),
        1290 | 1792 | 1836 => Fault::ReadOnly(cause),
        1213 => Fault::Deadlock(cause),
        // A value out of range.
        1690 => Fault::Assertion(cause),
        1665 => Fault::Refused(Error::ServerRefused {
            detail: format!("this store needs binlog_format to be ROW or MIXED ({cause})"),
        }),
        3157 | 4025 => Fault::Refused(Error::LimitExceeded {
            detail: format!("a JSON column holds 31 levels of nesting on MariaDB and 100 on MySQL ({cause})"),
        }),
        // A packet, a JSON value in MySQL's binary form, or a member's name in one, that is too large.
        1153 | 1301 | 3151 => Fault::Refused(Error::LimitExceeded { detail: cause }),
        _ => Fault::Refused(endpoint.refused(refusal)),
    }
}
