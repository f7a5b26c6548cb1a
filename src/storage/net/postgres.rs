//! PostgreSQL's URLs, as libpq reads them, with what Prisma, Laravel and node-postgres add.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::select;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::config::{ChannelBinding, LoadBalanceHosts, SslMode, SslNegotiation, TargetSessionAttrs};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::endpoint::{ConnectError, Endpoint};
use super::parameters::{POOL_SETTINGS, Parameter, Parameters};
use super::postgres_hosts::{self, Host};
use super::security::{Mode, Security, TlsRequest};
use super::tls;
use super::url::Url;
use crate::{Error, Result};

/// The driver gives these libpq's meaning.
const DRIVER_SETTINGS: &[&str] = &[
    "options",
    "application_name",
    "channel_binding",
    "sslnegotiation",
    "load_balance_hosts",
    "connect_timeout",
    "tcp_user_timeout",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
];

/// The store always works through a transaction pooler, and the rest are labels and tuning.
const IGNORED: &[&str] = &[
    "pgbouncer",
    "supa",
    "uselibpqcompat",
    "fallback_application_name",
    "keepalives_count",
    "sslcompression",
    "serverVersion",
];

const SESSION_KINDS: &[(&str, TargetSessionAttrs)] = &[
    ("any", TargetSessionAttrs::Any),
    ("read-write", TargetSessionAttrs::ReadWrite),
    ("primary", TargetSessionAttrs::ReadWrite),
    ("read-only", TargetSessionAttrs::ReadOnly),
];

/// How long a host is tried alone. A primary that has failed is often silent, and would use up the caller's deadline.
const HEAD_START: Duration = Duration::from_millis(500);

/// Time to say goodbye to the server, once a client has been dropped.
const CLOSING_GRACE: Duration = Duration::from_secs(1);

/// A notification is only a hint, so further ones are dropped.
const MOST_UNREAD_NOTIFICATIONS: usize = 4096;

/// The driver keeps a socket open until every request has its answer, which a silent server never gives.
/// Dropping this closes the socket whatever is outstanding.
pub struct PostgresClient {
    pub client: Client,
    /// The payloads of the notifications that the client listens for. It ends with the connection.
    pub notifications: mpsc::Receiver<String>,
    _in_use: oneshot::Sender<()>,
}

pub struct PostgresUrl {
    pub endpoint: Endpoint,
    /// The schema that the URL names for our tables.
    pub schema: Option<String>,
    /// The size of pool that the URL asks for.
    pub connections: Option<usize>,
    hosts: Vec<Host>,
    security: Security,
    /// All but the host and the TLS mode.
    config: Box<Config>,
}

impl PostgresUrl {
    pub fn parse(url: &str) -> Result<Self> {
        let mut url = Url::parse(url)?;
        let hosts = postgres_hosts::take(&mut url)?;
        let mut parameters = url.parameters;
        let user = parameters.take_text(&["user"])?.or(url.user);
        let password = parameters.take_text(&["password"])?.or(url.password);
        let password = password.or_else(|| std::env::var("PGPASSWORD").ok().filter(|password| !password.is_empty()));
        let database = parameters.take_text(&["dbname"])?.or(url.path).or_else(|| user.clone());

        let servers = hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(",");
        let name = format!("postgres://{servers}/{}", database.as_deref().unwrap_or_default());
        let endpoint = Endpoint::new(name, password.as_deref());

        let mut config = take_driver_settings(&mut parameters, &endpoint)?;
        if let Some(user) = user {
            config.user(user);
        }
        if let Some(password) = password {
            config.password(password);
        }
        if let Some(database) = database {
            config.dbname(database);
        }
        // A standby lags, so a pooled connection to one could read a session as it was before its last write.
        config.target_session_attrs(match parameters.take(&["target_session_attrs"])? {
            Some(kind) => kind.choose(SESSION_KINDS)?,
            None if hosts.len() > 1 => TargetSessionAttrs::ReadWrite,
            None => TargetSessionAttrs::Any,
        });
        let schema = take_schema(&mut parameters, &mut config)?;
        let security = take_tls(&mut parameters, &config)?.resolve(hosts.iter().all(Host::is_local))?;
        let connections = parameters.take_connection_limit()?;

        parameters.allow_only(&["client_encoding", "charset"], &["UTF8", "UTF-8", "UNICODE", "auto"])?;
        parameters.allow_only(&["gssencmode"], &["disable", "prefer"])?;
        parameters.allow_only(&["sslsni"], &["1"])?;
        parameters.ignore(IGNORED);
        parameters.ignore(POOL_SETTINGS);
        parameters.refuse_the_rest()?;
        Ok(Self { endpoint, schema, connections, hosts, security, config: Box::new(config) })
    }

    /// The server's name, with whatever else in the URL decides which tables are meant.
    pub fn namespace(&self) -> String {
        let parts = [self.config.get_user(), self.config.get_options(), self.schema.as_deref()];
        format!("{} ({})", self.endpoint.name, parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    /// Tries the hosts in turn, without giving up on one that is slow, and keeps the first connection that is made.
    pub async fn connect(&self) -> std::result::Result<PostgresClient, ConnectError<tokio_postgres::Error>> {
        let mut tls = tls::client_config(&self.security)
            .map_err(|error| ConnectError::Other(Error::invalid(self.endpoint.describe(error.as_ref()))))?;
        if self.config.get_ssl_negotiation() == SslNegotiation::Direct {
            // The server takes a direct handshake only from a client that names the protocol.
            tls.alpn_protocols = vec![b"postgresql".to_vec()];
        }
        let tls = MakeRustlsConnect::new(tls);
        let mut hosts: Vec<&Host> = self.hosts.iter().collect();
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut hosts);
        }

        let mut untried = hosts.into_iter();
        let mut attempts = FuturesUnordered::new();
        let mut failures = Vec::new();
        loop {
            if let Some(host) = untried.next() {
                attempts.push(self.connect_to(host, tls.clone()));
            }
            match tokio::time::timeout(HEAD_START, attempts.next()).await {
                Ok(Some(Ok(client))) => return Ok(client),
                Ok(Some(Err(failure))) => failures.push(failure),
                Ok(None) => break,
                Err(_still_trying) => {}
            }
        }
        // A server's own answer, such as a wrong password, says more than a host that is down.
        let answer = failures.iter().position(|failure| failure.as_db_error().is_some());
        Err(ConnectError::Driver(failures.swap_remove(answer.unwrap_or(0))))
    }

    async fn connect_to(
        &self,
        host: &Host,
        tls: MakeRustlsConnect,
    ) -> std::result::Result<PostgresClient, tokio_postgres::Error> {
        let mut config = Config::clone(&self.config);
        config.host(&host.name).port(host.port);
        if let Some(address) = host.address {
            config.hostaddr(address);
        }
        // The server offers no TLS on a socket, and libpq ignores sslmode there.
        let is_plain = self.security == Security::Plain || host.is_socket();
        config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        let (client, mut connection) = config.connect(tls).await?;
        let (in_use, when_dropped) = oneshot::channel();
        let (notified, notifications) = mpsc::channel(MOST_UNREAD_NOTIFICATIONS);
        tokio::spawn(async move {
            let connection = async {
                while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                    if let AsyncMessage::Notification(notification) = message {
                        _ = notified.try_send(notification.payload().to_owned());
                    }
                }
            };
            let grace = async {
                _ = when_dropped.await;
                tokio::time::sleep(CLOSING_GRACE).await;
            };
            select(pin!(connection), pin!(grace)).await;
        });
        Ok(PostgresClient { client, notifications, _in_use: in_use })
    }
}

fn take_driver_settings(parameters: &mut Parameters, endpoint: &Endpoint) -> Result<Config> {
    let mut settings = Vec::new();
    for &name in DRIVER_SETTINGS {
        if let Some(value) = parameters.take_text(&[name])? {
            settings.push(format!("{name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'")));
        }
    }
    settings.join(" ").parse().map_err(|error| Error::invalid(endpoint.describe(&error)))
}

fn take_tls(parameters: &mut Parameters, config: &Config) -> Result<TlsRequest> {
    let mut request = TlsRequest::take_for_sql(parameters, &["sslrootcert"])?;
    if config.get_channel_binding() == ChannelBinding::Require {
        request.add("channel_binding", Mode::Enable);
    }
    if config.get_ssl_negotiation() == SslNegotiation::Direct {
        request.add("sslnegotiation", Mode::Enable);
    }
    Ok(request)
}

/// Prisma's `schema` is one name, and Laravel's `search_path` may be a list. Only the server can tell which
/// schema of a list has the tables, or what `$user` stands for, so those become the connection's search path.
fn take_schema(parameters: &mut Parameters, config: &mut Config) -> Result<Option<String>> {
    let Some(Parameter { name, value }) = parameters.take(&["schema", "search_path"])? else { return Ok(None) };
    let is_separator = |character: char| character.is_whitespace() || matches!(character, ',' | '"' | '\'');
    let mut schemas = if name == "schema" { vec![value.as_str()] } else { value.split(is_separator).collect() };
    schemas.retain(|schema| !schema.is_empty());
    match schemas.as_slice() {
        [] => Ok(None),
        &[schema] if schema != "$user" => Ok(Some(schema.to_owned())),
        _ => {
            let quoted: Vec<_> = schemas.iter().map(|schema| format!("\"{}\"", schema.replace('\\', r"\\"))).collect();
            let options = format!("{} -csearch_path={}", config.get_options().unwrap_or_default(), quoted.join(","));
            config.options(options.trim_start());
            Ok(None)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{PostgresUrl, Security};

    fn parse(rest: &str) -> PostgresUrl {
        PostgresUrl::parse(&format!("postgres://{rest}")).unwrap()
    }

    #[test]
    fn only_a_url_that_stays_on_this_machine_is_plain_by_default() {
        for local in ["localhost/app", "127.0.0.1,[::1]/app", "%2Frun%2Fpostgresql/app", "db.invalid/app?host=/run"] {
            assert_eq!(parse(local).security, Security::Plain, "{local}");
        }
        for remote in [
            "db.invalid/app",
            "localhost,db.invalid/app",
            "localhost/app?host=db.invalid",
            "localhost/app?hostaddr=192.0.2.1",
            "/app?host=/run,db.invalid",
        ] {
            assert_eq!(parse(remote).security, Security::Verified(None), "{remote}");
        }
        assert_eq!(parse("db.invalid/app?sslmode=prefer").security, Security::Unverified);
    }

    #[test]
    fn the_name_is_where_the_url_leads() {
        for (rest, name) in [
            ("u:secret@db.invalid", "db.invalid:5432/u"),
            ("u@a:1,[::1]/app", "a:1,[::1]:5432/app"),
            ("u@localhost:7/app?host=/run&dbname=other&password=secret", "/run:7/other"),
            ("u@db.invalid/app?hostaddr=192.0.2.1", "192.0.2.1:5432/app"),
        ] {
            assert_eq!(parse(rest).endpoint.name, format!("postgres://{name}"));
        }
    }

    #[test]
    fn the_schema_and_the_pool_size_are_read() {
        let url = parse("localhost/app?schema=Sales&connection_limit=3");
        assert_eq!((url.schema.as_deref(), url.connections), (Some("Sales"), Some(3)));
        assert_eq!(parse("localhost/app?search_path=%22Sales%22").schema.as_deref(), Some("Sales"));
        assert_ne!(url.namespace(), parse("localhost/app").namespace());
    }
}
