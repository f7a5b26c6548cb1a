//! Redis, as PHP uses it: bare JSON under `<prefix><key>`, and a token under `<prefix>lock:<key>`.

mod survey;

use std::slice;
use std::sync::LazyLock;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, InfoDict, Pipeline, RedisError, RedisResult, Script,
    ScriptInvocation,
};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::backend::{Fences, LONGEST_IDLE, Place, TIMEOUT, TRUSTED_IDLE};
use super::endpoint::{Endpoint, Security};
use super::held::Claim;
use super::php_safe::LOCK_PREFIX;
use super::ruling::{Ruling, rule};
use crate::rules::{Answer, Answers, Request};
use crate::{Error, Result, json};

/// How long our own edit's lock outlives a worker that dies in it. Shorter than a caller's wait.
const EDIT_TERM: Duration = Duration::from_secs(3);

/// Sets the lock's remaining time if this token has it. A time of 0 removes it.
static EXPIRE_OWN: LazyLock<Script> = LazyLock::new(|| {
    Script::new("return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('pexpire', KEYS[1], ARGV[2]) or 0")
});

/// Keys: the value, then locks. Arguments: action, payload, milliseconds, whether to drop the last lock,
/// then each lock's token. Returns the number of the first lock that is not ours, or 0 once done.
static WRITE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local lost = 0
         for index = #KEYS, 2, -1 do if redis.call('get', KEYS[index]) ~= ARGV[index + 3] then lost = index - 1 end end
         if ARGV[4] == '1' and redis.call('get', KEYS[#KEYS]) == ARGV[#ARGV] then redis.call('del', KEYS[#KEYS]) end
         if lost > 0 or ARGV[1] == 'keep' then return lost end
         if ARGV[1] == 'delete' then redis.call('del', KEYS[1])
         elseif ARGV[3] == '' then redis.call('set', KEYS[1], ARGV[2])
         else redis.call('set', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
         return 0",
    )
});

#[derive(Debug)]
pub struct RedisOptions {
    pub prefix: String,
    pub durable: bool,
}

pub struct Redis {
    endpoint: Endpoint,
    client: Client,
    prefix: String,
    durable: bool,
    /// With the time of its last use.
    connection: Mutex<Option<(MultiplexedConnection, Instant)>>,
}

enum Change<'a> {
    Keep,
    Delete,
    Set(&'a str, Option<f64>),
}

impl Redis {
    pub fn new(url: &str, options: &RedisOptions) -> Result<Self> {
        let endpoint = Endpoint::parse(url)?;
        if endpoint.states_ssl_mode {
            return Err(Error::invalid(
                "a Redis URL takes no sslmode: rediss:// is verified TLS, and redis:// is none",
            ));
        }
        let client = match &endpoint.security {
            Security::Verified(Some(authority)) => {
                let root_cert = Some(crate::error::IoContext::during(std::fs::read(authority), "open", authority)?);
                Client::build_with_tls(endpoint.url.as_str(), redis::TlsCertificates { client_tls: None, root_cert })
            }
            _ => Client::open(endpoint.url.as_str()),
        };
        let client = client.map_err(|error| Error::invalid(endpoint.describe(&error)))?;
        Ok(Self {
            endpoint,
            client,
            prefix: options.prefix.clone(),
            durable: options.durable,
            connection: Mutex::default(),
        })
    }

    pub fn lock_space(&self) -> String {
        format!("{} under [{}]", self.endpoint.name, self.prefix)
    }

    pub async fn read(&self, place: &Place, request: &Request) -> Result<Answer> {
        let stored = self.get(place).await?;
        rule_on(place, stored.as_deref(), slice::from_ref(request))?.answers.remove(0)
    }

    pub async fn overwrite(
        &self,
        place: &Place,
        payload: Option<&str>,
        ttl_seconds: Option<f64>,
        fences: Fences<'_>,
    ) -> Result<()> {
        self.write(place, payload.map_or(Change::Delete, |payload| Change::Set(payload, ttl_seconds)), fences, None)
            .await
            .map(drop)
    }

    /// Two round trips: lock and read, then write and unlock.
    pub async fn try_edit(
        &self,
        place: &Place,
        batch: &[Request],
        held: bool,
        fences: Fences<'_>,
    ) -> Result<Option<Answers>> {
        let claim = (!held).then(|| Claim::new(place, EDIT_TERM.as_secs_f64()));
        let (holder, stored): (Option<String>, Option<Vec<u8>>) = match &claim {
            Some(claim) => self.query(self.take(claim).get(self.value_key(&place.key))).await?,
            None => (None, self.get(place).await?),
        };
        if holder.as_ref() != claim.as_ref().map(|claim| &claim.token) {
            return Ok(None);
        }
        let ruling = rule_on(place, stored.as_deref(), batch);
        let change = match &ruling {
            Ok(Ruling { write: Some((payload, ttl_seconds)), .. }) => Change::Set(payload, *ttl_seconds),
            _ => Change::Keep,
        };
        let is_written = self.write(place, change, fences, claim.as_ref()).await?;
        ruling.map(|ruling| is_written.then_some(ruling.answers))
    }

    /// False, with nothing written, if the edit's own lock ran out first.
    async fn write(&self, place: &Place, change: Change<'_>, fences: Fences<'_>, own: Option<&Claim>) -> Result<bool> {
        let mut script = WRITE.key(self.value_key(&place.key));
        match change {
            Change::Keep => script.arg(("keep", "", "")),
            Change::Set(payload, None) => script.arg(("set", payload, "")),
            // Redis refuses an expiry that overflows; this one is 30,000 years away.
            Change::Set(payload, Some(ttl)) if ttl > 1e12 => script.arg(("set", payload, "")),
            Change::Set(payload, Some(ttl)) if ttl > 0.0 => script.arg(("set", payload, (ttl * 1000.0).ceil() as u64)),
            Change::Delete | Change::Set(..) => script.arg(("delete", "", "")),
        };
        script.arg(u8::from(own.is_some()));
        for claim in fences.iter().map(AsRef::as_ref).chain(own) {
            script.key(self.lock_key(claim)).arg(&claim.token);
        }
        match self.invoke::<usize>(&script, !matches!(change, Change::Keep)).await? {
            0 => Ok(true),
            lost => fences.get(lost - 1).map_or(Ok(false), |fence| Err(fence.lost())),
        }
    }

    pub async fn try_lock(&self, claim: &Claim) -> Result<bool> {
        self.query(&self.take(claim)).await.map(|(holder,): (Option<String>,)| holder.as_ref() == Some(&claim.token))
    }

    pub async fn renew(&self, claim: &Claim) -> Result<bool> {
        self.invoke(&self.on_lock(&EXPIRE_OWN, claim, claim.term), false).await
    }

    pub async fn owns(&self, claim: &Claim) -> Result<bool> {
        self.renew(claim).await
    }

    pub async fn unlock(&self, claim: &Claim) -> Result<bool> {
        self.invoke(&self.on_lock(&EXPIRE_OWN, claim, Duration::ZERO), false).await
    }

    pub async fn close(&self) {
        self.connection.lock().await.take();
    }

    /// Tries for the lock and answers with its holder's token, so a repeat finds that it has already won.
    fn take(&self, claim: &Claim) -> Pipeline {
        let (key, millis) = (self.lock_key(claim), (claim.term.as_millis() as u64).max(1));
        let mut pipeline = redis::pipe();
        pipeline.cmd("SET").arg(&key).arg(&claim.token).arg(("NX", "PX", millis)).ignore().get(&key);
        pipeline
    }

    async fn get(&self, place: &Place) -> Result<Option<Vec<u8>>> {
        self.query(redis::pipe().get(self.value_key(&place.key))).await.map(|(stored,)| stored)
    }

    fn value_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    fn lock_key(&self, claim: &Claim) -> String {
        format!("{}{LOCK_PREFIX}{}", self.prefix, claim.key)
    }

    fn on_lock(&self, script: &'static Script, claim: &Claim, term: Duration) -> ScriptInvocation<'static> {
        let mut invocation = script.key(self.lock_key(claim));
        invocation.arg(&claim.token).arg(term.as_millis() as u64);
        invocation
    }

    /// Commands that are safe to repeat. Values are read this way because Lua would copy and hash them.
    async fn query<T: FromRedisValue>(&self, pipeline: &Pipeline) -> Result<T> {
        self.exchange(false, |mut connection| async move { pipeline.query_async(&mut connection).await }).await
    }

    async fn invoke<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>, writes: bool) -> Result<T> {
        self.exchange(writes, |mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    async fn exchange<T, F: Future<Output = RedisResult<T>>>(
        &self,
        writes: bool,
        send: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T> {
        let mut may_have_applied = false;
        let round_trip = async {
            let (mut connection, idled) = self.connect().await?;
            if writes
                && idled > TRUSTED_IDLE
                && let Err(error) = redis::cmd("PING").exec_async(&mut connection).await
                && error.is_io_error()
            {
                return Err(self.failure(&error));
            }
            may_have_applied = writes;
            send(connection).await.map_err(|error| self.failure(&error))
        };
        let timed_out = || Error::Unavailable {
            detail: format!("{}: no answer in {TIMEOUT:?}", self.endpoint.name),
            may_have_applied: false,
        };
        match timeout(TIMEOUT, round_trip).await.unwrap_or_else(|_| Err(timed_out())) {
            Err(Error::Unavailable { detail, .. }) => {
                // Whoever has the mutex is already connecting anew.
                _ = self.connection.try_lock().map(|mut connection| connection.take());
                Err(Error::Unavailable { detail, may_have_applied })
            }
            outcome => outcome,
        }
    }

    /// The connection, and how long it has been idle.
    async fn connect(&self) -> Result<(MultiplexedConnection, Duration)> {
        let mut current = self.connection.lock().await;
        if let Some((connection, last_used)) =
            current.as_mut().filter(|(_, last_used)| last_used.elapsed() < LONGEST_IDLE)
        {
            return Ok((connection.clone(), std::mem::replace(last_used, Instant::now()).elapsed()));
        }
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connection = self.client.get_multiplexed_async_connection_with_config(&config).await;
        let mut connection = connection.map_err(|error| self.failure(&error))?;
        if self.durable {
            // A server that hides its policy is taken at the user's word. The volatile-* policies spare keys with no expiry.
            let memory = match redis::cmd("INFO").arg("memory").query_async::<InfoDict>(&mut connection).await {
                Err(error) if error.is_io_error() => return Err(self.failure(&error)),
                memory => memory.ok(),
            };
            if let Some(policy) = memory
                .and_then(|memory| memory.get::<String>("maxmemory_policy"))
                .filter(|policy| policy.starts_with("allkeys"))
            {
                return Err(Error::EvictingServer { policy });
            }
        }
        *current = Some((connection.clone(), Instant::now()));
        Ok((connection, Duration::ZERO))
    }

    fn failure(&self, error: &RedisError) -> Error {
        // A primary that was demoted or is still loading is as good as away, and a new connection may find another.
        let is_away = error.is_io_error()
            || error.is_connection_dropped()
            || error
                .clone()
                .into_server_errors()
                .is_some_and(|all| all.iter().any(|(_, one)| matches!(one.code(), "LOADING" | "READONLY")));
        if is_away { self.endpoint.unavailable(error) } else { self.endpoint.refused(error) }
    }
}

fn rule_on(place: &Place, stored: Option<&[u8]>, batch: &[Request]) -> Result<Ruling> {
    rule(place, stored.map(json::decode).transpose().map_err(|error| place.blame(error))?, batch)
}
