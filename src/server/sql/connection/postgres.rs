use std::error::Error as StdError;
use std::fmt::Write;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Fault, Outcome, Parameter, Statement};
use crate::server::endpoint::{Endpoint, Security};
use crate::server::tls;
use crate::{Error, Result};

type Converted<T> = std::result::Result<T, Box<dyn StdError + Sync + Send>>;

pub fn config(endpoint: &Endpoint) -> Result<Config> {
    let mut config: Config =
        endpoint.url.as_str().parse().map_err(|error| Error::invalid(endpoint.describe(&error)))?;
    config.ssl_mode(if endpoint.security == Security::Plain { SslMode::Disable } else { SslMode::Require });
    Ok(config)
}

pub async fn connect(endpoint: &Endpoint) -> Result<Client> {
    let tls =
        tls::client_config(&endpoint.security).map_err(|error| Error::invalid(endpoint.describe(error.as_ref())))?;
    let connected = config(endpoint)?.connect(MakeRustlsConnect::new(tls)).await;
    let (client, connection) = connected.map_err(|error| fault(endpoint, &error).into_error(&endpoint.name))?;
    tokio::spawn(connection);
    Ok(client)
}

/// Statements are unnamed, so nothing outlives a transaction and PgBouncer may swap the server after it.
/// Once one fails the server refuses the rest of its transaction, and takes the COMMIT as a ROLLBACK.
pub async fn run_pipelined(
    client: &Client,
    endpoint: &Endpoint,
    statements: &[Statement],
) -> std::result::Result<Vec<Outcome>, Fault> {
    let outcomes = join_all(statements.iter().map(|statement| run(client, statement))).await;
    outcomes.into_iter().map(|outcome| outcome.map_err(|error| fault(endpoint, &error))).collect()
}

async fn run(client: &Client, statement: &Statement) -> std::result::Result<Outcome, tokio_postgres::Error> {
    let mut sql = String::new();
    for (number, part) in statement.sql.replace('`', "\"").split('?').enumerate() {
        _ = if number == 0 { write!(sql, "{part}") } else { write!(sql, "${number}{part}") };
    }
    let parameters = statement.parameters.iter().map(|parameter| (parameter, Type::UNKNOWN));
    let mut stream = Box::pin(client.query_typed_raw(&sql, parameters).await?);
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await? {
        let cells = (0..row.len()).map(|column| Ok(row.try_get::<_, Option<Cell>>(column)?.map(|cell| cell.0)));
        rows.push(cells.collect::<std::result::Result<_, tokio_postgres::Error>>()?);
    }
    Ok(Outcome { rows, changed: stream.rows_affected().unwrap_or(0) })
}

fn fault(endpoint: &Endpoint, error: &tokio_postgres::Error) -> Fault {
    // The detail of a server's error can quote stored values, so only its message is shown.
    let answered = error.as_db_error().map(|refusal| (refusal.code().code(), std::io::Error::other(refusal.message())));
    match answered {
        // Connection trouble, a shutdown, or an idle transaction that the server ended.
        Some((code, message)) if code.starts_with("08") || code.starts_with("57P") || code == "25P03" => {
            Fault::Broken(endpoint.unavailable(&message))
        }
        Some(("40001" | "40P01", _)) => Fault::Deadlocked,
        // Too many connections.
        Some(("53300", message)) => Fault::Answered(endpoint.unavailable(&message)),
        Some((_, message)) => Fault::Answered(endpoint.refused(&message)),
        None => Fault::Broken(endpoint.unavailable(error)),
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

struct Cell(String);

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Converted<Self> {
        Ok(Self(match *kind {
            Type::INT4 => i32::from_sql(kind, raw)?.to_string(),
            Type::INT8 => i64::from_sql(kind, raw)?.to_string(),
            Type::UUID => uuid::Uuid::from_slice(raw)?.to_string(),
            Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                let since_2000 = jiff::SignedDuration::from_micros(i64::from_sql(kind, raw)?);
                jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0).checked_add(since_2000)?.strftime("%F %T%.f").to_string()
            }
            // A version byte comes first.
            Type::JSONB => String::from_sql(kind, raw.get(1..).unwrap_or_default())?,
            _ => String::from_sql(kind, raw)?,
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
