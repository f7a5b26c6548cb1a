//! A queue's jobs, and what each event makes of one.
//!
//! A store keeps each queue's jobs in the order of their *stage*, *sort key* and sequence number. It knows how
//! to move the first jobs of a stage on, and how to write a `Change`. `policy` decides everything else.
//!
//! Of a group's unfinished jobs, one is its *head*, which is ready, delayed or claimed, and the others wait. To *hand
//! on* is to make the first waiting job the head of a group that has none.

pub mod input;
pub mod policy;
#[cfg(test)]
mod tests;
pub mod view;

use std::fmt;

use super::tasks::TaskState;

/// Where a job is. The numbers are stored, and a group's head sorts before the jobs that wait for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// It may be claimed. Its sort key is its priority, negated.
    Ready = 0,
    /// Its sort key is when it becomes ready.
    Delayed = 1,
    /// Its sort key is when its lease lapses.
    Claimed = 2,
    /// It waits for its turn in its group. Its sort key is `INCOMING` or `ADMITTED`.
    Waiting = 3,
    /// Its sort key is when it may be removed.
    Done = 4,
    /// Its sort key is when it may be removed.
    Failed = 5,
}

/// An app added the job in a transaction of its own, so nobody has yet looked whether its group has a head.
pub const INCOMING: i64 = 0;

/// The job's group has a head, which will hand on to the next job when it finishes.
pub const ADMITTED: i64 = 1;

impl Stage {
    pub const ALL: [Self; 6] = [Self::Ready, Self::Delayed, Self::Claimed, Self::Waiting, Self::Done, Self::Failed];

    pub fn from_number(number: usize) -> Option<Self> {
        Self::ALL.get(number).copied()
    }

    pub fn state(self) -> TaskState {
        match self {
            Self::Ready | Self::Delayed | Self::Waiting => TaskState::Todo,
            Self::Claimed => TaskState::Claimed,
            Self::Done => TaskState::Done,
            Self::Failed => TaskState::Failed,
        }
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Failed)
    }
}

/// A time that is still to be written is relative, so that only the server's clock is ever read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SortKey {
    Fixed(i64),
    MillisFromNow(i64),
}

impl SortKey {
    /// The number, and whether the server's time is to be added to it.
    pub fn parts(self) -> (i64, bool) {
        match self {
            Self::Fixed(key) => (key, false),
            Self::MillisFromNow(millis) => (millis, true),
        }
    }
}

/// Who holds a job. It is stored as one text, which every write compares, so a holder that has missed a
/// cancellation is refused just as one that has lost the job is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// Shared by the jobs that were claimed together, and never used again.
    pub token: String,
    /// False while the store knows only that the job was fetched ahead.
    pub is_started: bool,
    pub is_cancelled: bool,
}

impl Claim {
    pub fn parse(text: &str) -> Option<Self> {
        let (token, flags) = text.split_once(':')?;
        Some(Self { token: token.to_owned(), is_started: flags.contains('s'), is_cancelled: flags.contains('c') })
    }

    /// A job that nobody holds has an empty text.
    pub fn text_of(claim: Option<&Self>) -> String {
        claim.map(Self::to_string).unwrap_or_default()
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (started, cancelled) = (if self.is_started { "s" } else { "" }, if self.is_cancelled { "c" } else { "" });
        write!(formatter, "{}:{started}{cancelled}", self.token)
    }
}

/// The part of a job that changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub stage: Stage,
    pub sort_key: SortKey,
    pub claim: Option<Claim>,
    /// The attempts that have ended.
    pub spent: u32,
    /// A lease on it has lapsed, so it may be what killed a worker.
    pub has_lapsed: bool,
    /// JSON text.
    pub result: Option<String>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    pub id: String,
    /// Rises in the order of adding. The store assigns it.
    pub seq: i64,
    /// JSON text.
    pub payload: String,
    pub priority: i32,
    pub attempts: u32,
    pub backoff_millis: i64,
    pub group: Option<String>,
    /// For a job that waits in its group: the end of the delay that it was added with, or 0.
    pub run_at: SortKey,
    pub status: Status,
}

/// A position among the jobs of one stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub sort_key: i64,
    pub seq: i64,
}

impl Place {
    /// Before every job. Lua's numbers hold it exactly.
    pub const START: Self = Self { sort_key: -(1 << 40), seq: 0 };
}

impl Job {
    /// The number of the attempt that is running, or else of the last one.
    pub fn attempt(&self) -> u32 {
        self.status.spent + u32::from(self.status.claim.as_ref().is_some_and(|claim| claim.is_started))
    }

    pub fn is_cancelled(&self) -> bool {
        self.status.claim.as_ref().is_some_and(|claim| claim.is_cancelled)
    }

    pub fn token(&self) -> Option<&str> {
        self.status.claim.as_ref().map(|claim| claim.token.as_str())
    }

    /// Where a job that was read from a store lies in its stage.
    pub fn place(&self) -> Place {
        Place { sort_key: self.status.sort_key.parts().0, seq: self.seq }
    }

    /// Its sort key while it is ready.
    pub fn rank(&self) -> i64 {
        rank_of(self.priority)
    }
}

/// The lowest sort key is claimed first, and the highest priority must be.
fn rank_of(priority: i32) -> i64 {
    -i64::from(priority)
}

/// Where a job starts when it is added, retried or copied. One that has a group waits until it is made the head, and
/// keeps its delay in `run_at` meanwhile.
pub fn first_stage(has_group: bool, priority: i32, due: Option<SortKey>) -> (Stage, SortKey) {
    match due {
        _ if has_group => (Stage::Waiting, SortKey::Fixed(ADMITTED)),
        Some(due) => (Stage::Delayed, due),
        None => (Stage::Ready, SortKey::Fixed(rank_of(priority))),
    }
}

/// What a job must still be for a change to apply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    pub stage: Stage,
    pub claim: Option<Claim>,
    /// `None` for the holder's own changes, since its renewals move the key.
    pub sort_key: Option<i64>,
}

/// A conditional write of one job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub id: String,
    pub seq: i64,
    pub group: Option<String>,
    pub from: Condition,
    /// `None` removes the job.
    pub to: Option<Status>,
}

impl Change {
    /// A change that applies only if the job is still just as it was read.
    pub fn of(job: &Job, to: Option<Status>) -> Self {
        let from = Condition {
            stage: job.status.stage,
            claim: job.status.claim.clone(),
            sort_key: Some(job.place().sort_key),
        };
        Self { id: job.id.clone(), seq: job.seq, group: job.group.clone(), from, to }
    }

    /// The group that may be left with no head.
    pub fn group_to_hand_on(&self) -> Option<&str> {
        let is_head = self.to.as_ref().is_some_and(|to| !to.stage.is_finished() && to.stage != Stage::Waiting);
        self.group.as_deref().filter(|_| !is_head)
    }

    /// Whether it can give an idle worker something to do.
    pub fn makes_work(&self) -> bool {
        self.group_to_hand_on().is_some() || self.to.as_ref().is_some_and(|to| to.stage.state() == TaskState::Todo)
    }
}
