//! From a URL and options to a database store.

use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::database::{Connections, Database};
use super::dialect::Dialect;
use super::mysql::{MySqlDialect, MySqlDriver};
use super::network::{Driver, Pool};
use super::postgres::{PostgresDialect, PostgresDriver};
use super::schema::Settings;
use super::sqlite::{SqliteDialect, Worker};
use super::tables::Tables;
use crate::storage::net::mysql::MySqlUrl;
use crate::storage::net::postgres::PostgresUrl;
use crate::storage::net::sqlite;
use crate::storage::server::ServerStore;
use crate::storage::server::clock::ServerClock;
use crate::{Error, Result};

const DEFAULT_CONNECTIONS: usize = 8;
const MOST_CONNECTIONS: usize = 1000;

#[derive(Debug)]
pub struct DatabaseOptions {
    /// The state table.
    pub table: String,
    /// Goes before every table's name.
    pub prefix: String,
    pub schema: Option<String>,
    pub timezone: Option<String>,
    pub create_tables: bool,
    pub connections: Option<usize>,
}

/// What a URL leads to.
struct Target {
    name: String,
    dialect: &'static dyn Dialect,
    connections: Connections,
    schema: Option<String>,
}

pub fn open(url: &str, options: &DatabaseOptions) -> Result<ServerStore> {
    let zone = |name: &String| {
        TimeZone::get(name)
            .map_err(|_| Error::invalid(format_args!("timezone must be a name such as Asia/Tokyo, not {name:?}")))
    };
    let clock = Arc::default();
    let Target { name, dialect, connections, schema } = target(url, options, &clock)?;
    let settings = Settings {
        dialect,
        tables: Tables::new(schema.as_deref(), &options.prefix, &options.table)?,
        zone: options.timezone.as_ref().map(zone).transpose()?,
        may_create_tables: options.create_tables,
        clock,
    };
    let identity = format!("{name} table {}", settings.tables.state.label());
    Ok(ServerStore::shared(&format!("{url} {options:?}"), Database::new(identity.into(), connections, settings)))
}

/// A SQLite store with the default options. A URL cannot name every path.
pub fn open_file(path: &Path) -> Result<ServerStore> {
    let worker = Worker::of(path);
    let identity = format!("sqlite:{}", worker.path.display());
    let settings = Settings {
        dialect: &SqliteDialect,
        tables: Tables::new(None, "", "harness_session_state")?,
        zone: None,
        may_create_tables: true,
        clock: Arc::default(),
    };
    Ok(ServerStore::shared("", Database::new(identity.into(), Connections::Sqlite(worker), settings)))
}

fn target(url: &str, options: &DatabaseOptions, clock: &Arc<ServerClock>) -> Result<Target> {
    let pool = |driver: Box<dyn Driver>, size_in_url: Option<usize>| match options
        .connections
        .or(size_in_url)
        .unwrap_or(DEFAULT_CONNECTIONS)
    {
        size @ 1..=MOST_CONNECTIONS => Ok(Connections::Pool(Pool::new(driver, clock.clone(), size as u32))),
        size => Err(Error::invalid(format_args!("connections must be from 1 to {MOST_CONNECTIONS}, not {size}"))),
    };
    let scheme = url.split_once(':').map(|(scheme, _)| scheme);
    if options.schema.is_some() && !matches!(scheme, Some("postgres" | "postgresql")) {
        return Err(Error::invalid("schema is an option for PostgreSQL only"));
    }
    match scheme {
        Some("sqlite") => {
            let worker = Worker::of(&sqlite::path(url)?);
            let name = format!("sqlite:{}", worker.path.display());
            Ok(Target { name, dialect: &SqliteDialect, connections: Connections::Sqlite(worker), schema: None })
        }
        Some("postgres" | "postgresql") => {
            let url = Arc::new(PostgresUrl::parse(url)?);
            let connections = pool(Box::new(PostgresDriver(url.clone())), url.connections)?;

            Ok(Target {
                name: url.namespace(),
                dialect: &PostgresDialect,
                connections,
                schema: options.schema.clone().or_else(|| url.schema.clone()),
            })
        }
        Some("mysql" | "mariadb") => {
            let url = Arc::new(MySqlUrl::parse(url)?);
            let connections = pool(Box::new(MySqlDriver(url.clone())), url.connections)?;
            Ok(Target { name: url.endpoint.name.clone(), dialect: &MySqlDialect, connections, schema: None })
        }
        _ => Err(Error::invalid("a database URL starts with sqlite:, postgres:// or mysql://")),
    }
}
