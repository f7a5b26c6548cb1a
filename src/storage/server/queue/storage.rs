//! What SQL and Redis each do for queues: one attempt at every kind of operation.
//!
//! A write that got no answer fails at once with `Failure::InDoubt`, and can still land until its deadline.

use async_trait::async_trait;

use crate::rules::queue::{Change, Claim, Job, Place, Stage};
use crate::storage::server::doubt::Fate;
use crate::storage::server::failure::Attempt;

/// The version of the tables and keys, as `docs/format.md` describes them.
pub const FORMAT_VERSION: i64 = 1;

/// The most jobs of each stage that one `advance` moves.
pub const MOST_ADVANCED: usize = 1000;

/// Far longer than any doubt about a write lasts.
pub const RECEIPT_LIFETIME_MILLIS: i64 = 600_000;

/// Stored with an add. A job can be run and removed before its adder has heard that it was added, so its own
/// presence cannot show what became of an add that got no answer.
#[derive(Debug, Clone)]
pub struct Receipt {
    /// Used by one add at a time.
    pub name: String,
    /// Rises by `STEP` with each attempt. The store refuses an add unless it has a lower number under the name.
    pub number: i64,
}

impl Receipt {
    /// An add that lands stores its own number. `fate` shuts out one that has not by storing the number after it,
    /// so no add may use that one.
    pub const STEP: i64 = 2;

    pub fn is_first(&self) -> bool {
        self.number == Self::STEP
    }
}

#[derive(Debug, Clone)]
pub struct ClaimRequest {
    pub claim: Claim,
    pub count: usize,
    pub lease_millis: i64,
    /// If given, the store may leave out all but the jobs of a higher priority, and those of this one that come later.
    pub after: Option<Place>,
}

/// One transaction: the changes, then a new head for each group that they leave with none, then the claim.
#[derive(Debug, Clone)]
pub struct Exchange {
    /// In the order of their sequence numbers, so that two exchanges lock their rows in the same order.
    pub changes: Vec<Change>,
    pub claim: Option<ClaimRequest>,
    /// It goes on the connection that is kept for renewals.
    pub is_renewal: bool,
}

impl Exchange {
    /// One that claims nothing.
    pub fn of(mut changes: Vec<Change>) -> Self {
        changes.sort_unstable_by_key(|change| change.seq);
        Self { changes, claim: None, is_renewal: false }
    }

    pub fn makes_work(&self) -> bool {
        self.changes.iter().any(Change::makes_work)
    }
}

#[derive(Debug, Default)]
pub struct Exchanged {
    /// For each change, whether its condition held. Two changes may name one job, under different claims.
    pub applied: Vec<bool>,
    /// In any order.
    pub claimed: Vec<Job>,
}

/// The server's time, and the first sort key of each stage.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outlook {
    pub now: i64,
    pub first_keys: [Option<i64>; 6],
}

impl Outlook {
    pub fn first_key(&self, stage: Stage) -> Option<i64> {
        self.first_keys[stage as usize]
    }

    /// For a stage whose sort key is a time: whether that time has come for any of its jobs.
    pub fn is_due(&self, stage: Stage) -> bool {
        self.first_key(stage).is_some_and(|time| time <= self.now)
    }
}

#[async_trait]
pub trait QueueStorage: Send + Sync {
    /// Adds, all or none, the jobs whose ids are not taken, and says how many those were. Each of their groups that
    /// has no head gets one.
    async fn add(&self, queue: &str, jobs: &[Job], receipt: &Receipt) -> Attempt<usize>;

    /// What became of the add with this receipt. If it has not landed, it no longer can.
    async fn fate(&self, receipt: &Receipt) -> Attempt<Fate>;

    async fn exchange(&self, queue: &str, exchange: &Exchange) -> Attempt<Exchanged>;

    /// One query, which writes nothing.
    async fn outlook(&self, queue: &str) -> Attempt<Outlook>;

    /// Makes the delayed jobs that are due ready, admits incoming ones, and removes the finished ones whose time is
    /// up. Says whether it found any.
    async fn advance(&self, queue: &str, outlook: Outlook) -> Attempt<bool>;

    /// Those of the jobs that exist, in any order.
    async fn find(&self, queue: &str, ids: &[String]) -> Attempt<Vec<Job>>;

    async fn page(&self, queue: &str, stage: Stage, after: Place, limit: usize) -> Attempt<Vec<Job>>;

    /// By stage.
    async fn counts(&self, queue: &str) -> Attempt<[u64; 6]>;

    /// The queues that have jobs. Creates nothing.
    async fn names(&self) -> Attempt<Vec<String>>;

    /// The first group that has a job in this queue, from `least` on in the order of their bytes.
    async fn first_group(&self, queue: &str, least: &str) -> Attempt<Option<String>>;

    async fn count_group(&self, queue: &str, group: &str) -> Attempt<u64>;

    /// Safe to repeat, so a lost answer is `Interrupted`.
    async fn remove_group(&self, queue: &str, group: &str) -> Attempt<()>;
}
