//! Running statements on PostgreSQL, and reading its values and errors.

use std::borrow::Cow;
use std::error::Error as StdError;
use std::fmt::Write;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::BytesMut;
use futures_util::TryStreamExt;
use futures_util::future::{join, join_all};
use tokio_postgres::Client;
use tokio_postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};

use super::prepared::Prepared;
use crate::storage::net::endpoint::Endpoint;
use crate::storage::net::postgres::{PostgresClient, PostgresUrl};
use crate::storage::sql::network::{Connection, Fault, FaultAt};
use crate::storage::sql::rows::Sink;
use crate::storage::sql::statement::{Parameter, Statement};

type Converted<T> = Result<T, Box<dyn StdError + Sync + Send>>;

pub struct PostgresConnection {
    pub connected: PostgresClient,
    pub url: Arc<PostgresUrl>,
    pub prepared: Prepared,
}

#[async_trait]
impl Connection for PostgresConnection {
    /// Once a statement fails, the server refuses the rest of its transaction.
    async fn run(&mut self, statements: &[Statement], sinks: &mut [Sink<'_>]) -> Result<(), FaultAt> {
        run_all(&self.connected.client, &self.url.endpoint, statements, vec![None; statements.len()], sinks).await
    }

    async fn run_prepared(&mut self, statements: &[Statement], sinks: &mut [Sink<'_>]) -> Result<(), FaultAt> {
        let client = &self.connected.client;
        let known = statements.iter().map(|statement| self.prepared.find(statement)).collect();
        let running = run_all(client, &self.url.endpoint, statements, known, sinks);
        let (outcome, ()) = join(running, self.prepared.learn(client, statements)).await;
        if matches!(outcome, Err(FaultAt { fault: Fault::Refused(_), .. })) {
            self.prepared.forget_all();
        }
        outcome
    }

    fn is_closed(&self) -> Option<bool> {
        Some(self.connected.client.is_closed())
    }
}

async fn run_all(
    client: &Client,
    endpoint: &Endpoint,
    statements: &[Statement],
    prepared: Vec<Option<tokio_postgres::Statement>>,
    sinks: &mut [Sink<'_>],
) -> Result<(), FaultAt> {
    // All are read at once: one statement's answer may need a type looked up, behind the rows of the next.
    let running = statements.iter().zip(prepared).zip(sinks);
    let running = running.map(|((statement, prepared), sink)| run(client, statement, prepared, sink));
    for (statement, outcome) in join_all(running).await.into_iter().enumerate() {
        outcome.map_err(|error| FaultAt { statement, fault: fault(endpoint, &error) })?;
    }
    Ok(())
}

/// With PostgreSQL's quotes, and its `$1`, `$2` and so on for the marks.
pub fn numbered(sql: &str) -> String {
    let mut numbered = String::new();
    for (number, part) in sql.replace('`', "\"").split('?').enumerate() {
        _ = if number == 0 { write!(numbered, "{part}") } else { write!(numbered, "${number}{part}") };
    }
    numbered
}

async fn run(
    client: &Client,
    statement: &Statement,
    prepared: Option<tokio_postgres::Statement>,
    sink: &mut Sink<'_>,
) -> Result<(), tokio_postgres::Error> {
    // Only the simple protocol takes several commands in one message. It has no parameters.
    if statement.parameters.is_empty() && statement.sql.contains(';') {
        return client.batch_execute(&statement.sql).await;
    }
    let mut rows = pin!(if let Some(prepared) = &prepared {
        client.query_raw(prepared, &statement.parameters).await?
    } else {
        let parameters = statement.parameters.iter().map(|parameter| (parameter, Type::UNKNOWN));
        client.query_typed_raw(&numbered(&statement.sql), parameters).await?
    });
    while let Some(row) = rows.try_next().await? {
        let cell = |column| row.try_get::<_, Option<Cell>>(column).map(|cell| cell.map(|cell| cell.0));
        sink.push((0..row.len()).map(cell).collect::<Result<_, _>>()?);
    }
    sink.rows.changed = rows.rows_affected().unwrap_or(0);
    Ok(())
}

pub fn fault(endpoint: &Endpoint, error: &tokio_postgres::Error) -> Fault {
    let Some(refusal) = error.as_db_error() else { return Fault::Broken(endpoint.describe(error)) };
    // The detail of a server's error can quote stored values, so only its message is shown.
    let message = std::io::Error::other(refusal.message());
    let cause = endpoint.describe(&message);
    match refusal.code().code() {
        "53300" => Fault::Full(cause),
        // PgBouncer gives every refusal the code of a protocol violation.
        "08P01" if refusal.message().contains("no more connections allowed") => Fault::Full(cause),
        // Connection trouble, a shutdown, or an idle transaction that the server ended.
        code if code.starts_with("08") || code.starts_with("57P") || code == "25P03" => Fault::Broken(cause),
        "25006" => Fault::ReadOnly(cause),
        "40001" | "40P01" => Fault::Deadlock(cause),
        // Division by zero.
        "22012" => Fault::Assertion(cause),
        _ => Fault::Refused(endpoint.refused(&message)),
    }
}

/// Sent as text of no type, which the server reads as whatever its column is.
impl ToSql for Parameter {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Integer(integer) => write!(out, "{integer}")?,
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

struct Cell<'a>(Cow<'a, str>);

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Converted<Self> {
        Ok(Self(match *kind {
            Type::BOOL => u8::from(bool::from_sql(kind, raw)?).to_string().into(),
            Type::INT2 => i16::from_sql(kind, raw)?.to_string().into(),
            Type::INT4 => i32::from_sql(kind, raw)?.to_string().into(),
            Type::INT8 => i64::from_sql(kind, raw)?.to_string().into(),
            Type::UUID => uuid::Uuid::from_slice(raw)?.to_string().into(),
            Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                let since_2000 = jiff::SignedDuration::from_micros(i64::from_sql(kind, raw)?);
                let time = jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0).checked_add(since_2000)?;
                time.strftime("%F %T%.f").to_string().into()
            }
            // A version byte comes first.
            Type::JSONB => simdutf8::basic::from_utf8(raw.get(1..).unwrap_or_default())?.into(),
            _ if *kind == Type::JSON || <&str as FromSql>::accepts(kind) => simdutf8::basic::from_utf8(raw)?.into(),
            _ => return Err(format!("a column of type {kind} cannot be read").into()),
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
