//! Queues on Redis: a sorted set for each stage, hashes for the rest, and a script for each operation.

mod records;

use std::sync::LazyLock;

use async_trait::async_trait;
use redis::{FromRedisValue, Script, ScriptInvocation};

use super::connection::{Commands, Fault};
use super::keyspace::Keyspace;
use crate::rules::queue::{Claim, Job, Place, Stage};
use crate::storage::server::doubt::{Fate, WriteDeadline};
use crate::storage::server::failure::{Attempt, Failure};
use crate::storage::server::queue::storage::{
    Exchange, Exchanged, FORMAT_VERSION, MOST_ADVANCED, Outlook, QueueStorage, RECEIPT_LIFETIME_MILLIS, Receipt,
};

macro_rules! script {
    ($file:literal) => {
        LazyLock::new(|| Script::new(concat!(include_str!("scripts/common.lua"), include_str!($file))))
    };
}

static ADD: LazyLock<Script> = script!("scripts/add.lua");
static EXCHANGE: LazyLock<Script> = script!("scripts/exchange.lua");
static ADVANCE: LazyLock<Script> = script!("scripts/advance.lua");
static OUTLOOK: LazyLock<Script> = script!("scripts/outlook.lua");
static COUNTS: LazyLock<Script> = script!("scripts/counts.lua");
static FIND: LazyLock<Script> = script!("scripts/find.lua");
static PAGE: LazyLock<Script> = script!("scripts/page.lua");
static REMOVE_GROUP: LazyLock<Script> = script!("scripts/remove_group.lua");
static FATE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("scripts/fate.lua")));

/// What every key of the queues starts with, after the store's prefix.
pub const KEY_PREFIX: &str = "jobs:";

/// A queue's keys, in the order in which `common.lua` takes them.
const PARTS: [&str; 13] = [
    "ready", "delayed", "claimed", "waiting", "done", "failed", "records", "progress", "claims", "delays", "heads",
    "lines", "groups",
];

/// Whether each change applied, and the claimed jobs' members, records and progress.
type ExchangeAnswer = (String, Vec<String>, Vec<Option<String>>, Vec<Option<String>>);

impl Keyspace {
    /// The name comes last, so that no name can make another queue's key.
    fn queue_key(&self, part: &str, name: &str) -> String {
        format!("{}{KEY_PREFIX}{FORMAT_VERSION}:{part}:{name}", self.prefix)
    }

    /// The hash of each queue's last sequence number.
    fn queues_key(&self) -> String {
        format!("{}{KEY_PREFIX}{FORMAT_VERSION}:queues", self.prefix)
    }

    fn on_queue(&self, script: &'static Script, queue: &str) -> ScriptInvocation<'static> {
        let mut invocation = script.prepare_invoke();
        for part in PARTS {
            invocation.key(self.queue_key(part, queue));
        }
        invocation
    }

    /// For a script that is safe to repeat.
    async fn invoke<T: FromRedisValue>(
        &self,
        script: &'static Script,
        invocation: &ScriptInvocation<'_>,
    ) -> Attempt<T> {
        let (answer,) = self.connections.query(&commands(script, invocation)).await?;
        Ok(answer)
    }

    /// For a script that the server refuses after a deadline, which `invocation` is given.
    async fn write<T: FromRedisValue>(
        &self,
        script: &'static Script,
        invocation: impl FnOnce(f64) -> ScriptInvocation<'static>,
    ) -> Attempt<T> {
        let ready = self.connections.ready_for_write().await?;
        let commands = commands(script, &invocation(WriteDeadline::from_now(&self.connections.clock).at));
        match ready.send(&commands).await {
            Ok((answer,)) => Ok(answer),
            Err(Fault::Unanswered { cause, .. }) => Err(Failure::InDoubt(cause)),
            Err(fault) => Err(fault.into()),
        }
    }

    /// The server's clock may have been stepped, and a new connection reads it again.
    fn too_late(&self) -> Failure {
        self.connections.forget_shared();
        Failure::too_late(&self.connections.url.endpoint.name)
    }

    fn exchange_invocation(&self, queue: &str, exchange: &Exchange, deadline: f64) -> ScriptInvocation<'static> {
        let mut invocation = self.on_queue(&EXCHANGE, queue);
        invocation.arg((deadline, if exchange.makes_work() { self.wake_channel() } else { String::new() }, queue));
        match &exchange.claim {
            Some(request) => invocation.arg((request.count, request.claim.to_string(), request.lease_millis)),
            None => invocation.arg((0, "", 0)),
        };
        for change in &exchange.changes {
            let from = &change.from;
            invocation.arg((records::member(change.seq, &change.id), change.group.as_deref().unwrap_or_default()));
            let old_key = from.sort_key.map(|key| key.to_string()).unwrap_or_default();
            invocation.arg((from.stage as u8, Claim::text_of(from.claim.as_ref()), old_key));
            match &change.to {
                Some(to) => invocation.arg((
                    to.stage as u8,
                    to.sort_key.parts(),
                    Claim::text_of(to.claim.as_ref()),
                    records::progress(to),
                )),
                None => invocation.arg(&[""; 5]),
            };
        }
        invocation
    }
}

fn commands(script: &'static Script, invocation: &ScriptInvocation) -> Commands {
    let mut commands = Commands::invoking(script);
    commands.pipeline.invoke_script(invocation);
    commands
}

#[async_trait]
impl QueueStorage for Keyspace {
    async fn add(&self, queue: &str, jobs: &[Job], receipt: &Receipt) -> Attempt<usize> {
        let invocation = |deadline| {
            let mut invocation = self.on_queue(&ADD, queue);
            invocation.key(self.queues_key()).key(self.queue_key("receipt", &receipt.name));
            invocation.arg((deadline, self.wake_channel(), queue, receipt.number, RECEIPT_LIFETIME_MILLIS));
            for job in jobs {
                invocation.arg((&job.id, records::record(job), records::progress(&job.status), job.status.stage as u8));
                invocation.arg((job.status.sort_key.parts(), job.run_at.parts()));
            }
            invocation
        };
        usize::try_from(self.write::<i64>(&ADD, invocation).await?).map_err(|_| self.too_late())
    }

    async fn fate(&self, receipt: &Receipt) -> Attempt<Fate> {
        let mut invocation = FATE.key(self.queue_key("receipt", &receipt.name));
        invocation.arg((receipt.number, RECEIPT_LIFETIME_MILLIS));
        Ok(if self.invoke(&FATE, &invocation).await? { Fate::Applied } else { Fate::Dead })
    }

    async fn exchange(&self, queue: &str, exchange: &Exchange) -> Attempt<Exchanged> {
        let invocation = |deadline| self.exchange_invocation(queue, exchange, deadline);
        let answer: Option<ExchangeAnswer> = if exchange.is_renewal {
            // A renewal is harmless however late it lands.
            let commands = commands(&EXCHANGE, &invocation(f64::MAX));
            self.connections.query_for_renewal::<(_,)>(&commands).await?.0
        } else {
            self.write(&EXCHANGE, invocation).await?
        };
        let (applied, members, stored, progress) = answer.ok_or_else(|| self.too_late())?;
        let claim = Claim::text_of(exchange.claim.as_ref().map(|request| &request.claim));
        let job = |((member, record), progress): ((String, Option<String>), Option<String>)| {
            let (record, progress) = (record.unwrap_or_default(), progress.unwrap_or_default());
            records::job((member, Stage::Claimed as usize, 0, record, progress, claim.clone(), String::new()))
        };
        Ok(Exchanged {
            applied: applied.bytes().map(|flag| flag == b'1').collect(),
            claimed: members.into_iter().zip(stored).zip(progress).map(job).collect(),
        })
    }

    async fn outlook(&self, queue: &str) -> Attempt<Outlook> {
        let (now, keys): (i64, Vec<Option<i64>>) = self.invoke(&OUTLOOK, &self.on_queue(&OUTLOOK, queue)).await?;
        self.connections.clock.set(now as f64);
        Ok(Outlook { now, first_keys: std::array::from_fn(|stage| keys.get(stage).copied().flatten()) })
    }

    async fn advance(&self, queue: &str, _: Outlook) -> Attempt<bool> {
        let mut invocation = self.on_queue(&ADVANCE, queue);
        invocation.arg((self.wake_channel(), queue, MOST_ADVANCED));
        Ok(self.invoke::<u64>(&ADVANCE, &invocation).await? > 0)
    }

    async fn find(&self, queue: &str, ids: &[String]) -> Attempt<Vec<Job>> {
        let mut invocation = self.on_queue(&FIND, queue);
        invocation.arg(ids);
        Ok(self.invoke::<Vec<records::Row>>(&FIND, &invocation).await?.into_iter().map(records::job).collect())
    }

    async fn page(&self, queue: &str, stage: Stage, after: Place, limit: usize) -> Attempt<Vec<Job>> {
        let mut invocation = self.on_queue(&PAGE, queue);
        invocation.arg((stage as u8, after.sort_key, after.seq, limit));
        Ok(self.invoke::<Vec<records::Row>>(&PAGE, &invocation).await?.into_iter().map(records::job).collect())
    }

    async fn counts(&self, queue: &str) -> Attempt<[u64; 6]> {
        let counts: Vec<u64> = self.invoke(&COUNTS, &self.on_queue(&COUNTS, queue)).await?;
        Ok(std::array::from_fn(|stage| counts.get(stage).copied().unwrap_or(0)))
    }

    async fn names(&self) -> Attempt<Vec<String>> {
        // A restricted user of a store that has no queues need not be allowed their commands.
        let mut commands = Commands::plain();
        commands.pipeline.cmd("TYPE").arg(self.queues_key());
        if self.connections.query::<(String,)>(&commands).await?.0 != "hash" {
            return Ok(Vec::new());
        }
        let mut commands = Commands::plain();
        commands.pipeline.hkeys(self.queues_key());
        let (mut names,): (Vec<String>,) = self.connections.query(&commands).await?;
        names.sort_unstable();
        let mut with_jobs = Vec::new();
        for name in names {
            if self.counts(&name).await?.iter().any(|count| *count > 0) {
                with_jobs.push(name);
            }
        }
        Ok(with_jobs)
    }

    async fn first_group(&self, queue: &str, least: &str) -> Attempt<Option<String>> {
        let mut commands = Commands::plain();
        commands.pipeline.zrangebylex_limit(self.queue_key("groups", queue), format!("[{least}"), "+", 0, 1);
        let (entries,): (Vec<String>,) = self.connections.query(&commands).await?;
        Ok(entries.first().and_then(|entry| entry.split_once('\0')).map(|(group, _)| group.to_owned()))
    }

    async fn count_group(&self, queue: &str, group: &str) -> Attempt<u64> {
        let mut commands = Commands::plain();
        commands.pipeline.zlexcount(self.queue_key("groups", queue), format!("[{group}\0"), format!("({group}\x01"));
        let (count,) = self.connections.query(&commands).await?;
        Ok(count)
    }

    async fn remove_group(&self, queue: &str, group: &str) -> Attempt<()> {
        let mut invocation = self.on_queue(&REMOVE_GROUP, queue);
        invocation.arg(group);
        self.invoke(&REMOVE_GROUP, &invocation).await
    }
}
