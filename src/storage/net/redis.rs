//! Redis's URLs, with the parameters of Laravel, redis-py and ioredis.

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult,
    TlsCertificates,
};

use super::endpoint::Endpoint;
use super::parameters::{Parameters, contradiction};
use super::security::{Mode, Security, TlsRequest};
use super::url::{Address, Url, host_and_port};
use crate::error::IoContext;
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 6379;

/// Python's `ssl` module checks a server's certificate under `optional` as it does under `required`.
const CERTIFICATE_CHECKS: &[(&str, Mode)] = &[
    ("none", Mode::NoVerify),
    ("optional", Mode::VerifyFull),
    ("required", Mode::VerifyFull),
    ("CERT_NONE", Mode::NoVerify),
    ("CERT_OPTIONAL", Mode::VerifyFull),
    ("CERT_REQUIRED", Mode::VerifyFull),
];

/// These tune or label another client's connections. Every address of a host is tried, whatever its `family`.
const IGNORED: &[&str] = &[
    "timeout",
    "read_timeout",
    "read_write_timeout",
    "socket_timeout",
    "socket_connect_timeout",
    "connectTimeout",
    "socket_keepalive",
    "health_check_interval",
    "retry_on_timeout",
    "max_retries",
    "max_connections",
    "persistent",
    "decode_responses",
    "protocol",
    "family",
    "name",
    "client_name",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transport {
    Tcp,
    Tls,
    Socket,
}

pub struct RedisUrl {
    /// Its name includes the database's number.
    pub endpoint: Endpoint,
    client: Client,
}

impl RedisUrl {
    pub fn parse(url: &str) -> Result<Self> {
        let url = Url::parse(url)?;
        let transport = match url.scheme.as_str() {
            "redis" | "valkey" | "tcp" => Transport::Tcp,
            "rediss" | "valkeys" | "tls" => Transport::Tls,
            "unix" | "redis+unix" | "valkey+unix" => Transport::Socket,
            _ => return Err(Error::invalid("a Redis URL starts with redis://, rediss://, tcp://, tls:// or unix://")),
        };
        let host = url.only_address()?;
        let mut parameters = url.parameters;
        let user = parameters.take_text(&["username", "user"])?.or(url.user);
        let password = parameters.take_text(&["password", "pass"])?.or(url.password);
        let security = take_tls(&mut parameters, transport)?.resolve(true)?;
        let (address, server, number) = if transport == Transport::Socket {
            let socket = socket_path(&host, url.path, &security)?;
            (ConnectionAddr::Unix(socket.clone().into()), format!("({socket})"), take_number(&mut parameters, None)?)
        } else {
            let server = host_and_port(&host.host, host.port.unwrap_or(DEFAULT_PORT));
            (tcp_address(host, &security)?, server, take_number(&mut parameters, url.path.as_deref())?)
        };
        parameters.allow_only(&["ssl_check_hostname"], &["true"])?;
        parameters.ignore(IGNORED);
        parameters.refuse_the_rest()?;

        let endpoint = Endpoint::new(format!("redis://{server}/{number}"), password.as_deref());
        let invalid = |error| Error::invalid(endpoint.describe(&error));
        let settings = login(user, password).set_db(number.into());
        let info = address.into_connection_info().map_err(invalid)?.set_redis_settings(settings);
        let client = match &security {
            Security::Verified(Some(authority)) => {
                let root_cert = Some(std::fs::read(authority).during("open", authority)?);
                Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
            }
            _ => Client::open(info),
        };
        let client = client.map_err(invalid)?;
        Ok(Self { endpoint, client })
    }

    pub async fn subscribe(&self, channel: &str) -> RedisResult<PubSub> {
        let mut subscriber = self.client.get_async_pubsub().await?;
        subscriber.subscribe(channel).await?;
        Ok(subscriber)
    }

    /// The caller sets every deadline.
    pub async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }
}

fn take_tls(parameters: &mut Parameters, transport: Transport) -> Result<TlsRequest> {
    let mut request = TlsRequest::take(parameters, &["sslrootcert", "ssl_ca_certs"])?;
    if transport == Transport::Tls {
        request.add("scheme", Mode::Enable);
    }
    request.take_mode(parameters, &["scheme"], &[("tcp", Mode::Disable), ("tls", Mode::Enable)])?;
    request.take_mode(parameters, &["ssl_cert_reqs"], CERTIFICATE_CHECKS)?;
    Ok(request)
}

/// Clients differ on whether the path or the parameter wins, so the two must agree.
fn take_number(parameters: &mut Parameters, path: Option<&str>) -> Result<u32> {
    let in_path = path.map(|path| path.trim_matches('/')).filter(|path| !path.is_empty()).map(str::parse).transpose();
    let in_path = in_path.map_err(|_| Error::invalid("the path of a Redis URL must be a database's number"))?;
    let Some(parameter) = parameters.take(&["database", "db"])? else { return Ok(in_path.unwrap_or(0)) };
    let number = parameter.value.parse().map_err(|_| parameter.must_be("a database's number"))?;
    if in_path.is_some_and(|other| other != number) {
        return Err(contradiction("path", &parameter.name));
    }
    Ok(number)
}

fn socket_path(Address { host, .. }: &Address, path: Option<String>, security: &Security) -> Result<String> {
    if *security != Security::Plain {
        return Err(Error::invalid("a socket takes no TLS; remove the URL's ssl parameters"));
    }
    match path {
        Some(path) if host.is_empty() || host == "localhost" => Ok(format!("/{path}")),
        _ => Err(Error::invalid("a socket's URL has an absolute path and no host, as in unix:///run/redis.sock")),
    }
}

fn tcp_address(Address { host, port }: Address, security: &Security) -> Result<ConnectionAddr> {
    if host.is_empty() {
        return Err(Error::invalid("the URL names no host"));
    }
    let port = port.unwrap_or(DEFAULT_PORT);
    Ok(match security {
        Security::Plain => ConnectionAddr::Tcp(host, port),
        _ => ConnectionAddr::TcpTls { host, port, insecure: *security == Security::Unverified, tls_params: None },
    })
}

fn login(user: Option<String>, password: Option<String>) -> RedisConnectionInfo {
    let anonymous = RedisConnectionInfo::default();
    match (user, password) {
        (Some(user), Some(password)) => anonymous.set_username(user).set_password(password),
        // The driver logs in only if it has a password, and would otherwise stay the default user.
        (Some(user), None) if user != "default" => anonymous.set_username(user).set_password(""),
        (None, Some(password)) => anonymous.set_password(password),
        _ => anonymous,
    }
}
