//! What a job becomes on a claim, a result, a failure, a lapsed lease or an operator's word.

use super::{Change, Claim, Job, SortKey, Stage, Status, first_stage};

pub const CANCELLED: &str = "The job was cancelled.";
pub const LAPSED: &str = "The job's lease lapsed: its worker died, hung or could not reach the store.";

/// A backoff stops doubling here, unless it started above it.
const LONGEST_BACKOFF_MILLIS: i64 = 3_600_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The holder still has the job, and says whether its handler has started.
    Renew {
        lease_millis: i64,
        is_started: bool,
    },
    /// The handler returned this JSON text.
    Succeed(String),
    /// The handler threw.
    Fail(String),
    /// Another attempt could only end in the same way, or would repeat work that succeeded.
    FailForGood(String),
    /// The holder never called the handler.
    GiveBack,
    /// Someone else found the lease over.
    Lapse,
    Cancel,
    Retry,
}

/// The claim under which a worker takes jobs. One that fetches nothing ahead starts each at once, so the
/// claim itself counts the attempt.
pub fn claim(token: String, fetches_ahead: bool) -> Claim {
    Claim { token, is_started: !fetches_ahead, is_cancelled: false }
}

/// A job that was fetched ahead normally starts with no write, and so is not charged if its worker dies. The
/// start must be stored first if the job may have killed a worker already, or it would do so for ever; and if
/// this is its last attempt, so that a job with one attempt never runs twice.
pub fn must_store_start(job: &Job) -> bool {
    let is_counted = job.attempt() > job.status.spent;
    !is_counted && (job.status.has_lapsed || job.status.spent + 1 >= job.attempts)
}

/// `None` if the event does not apply to a job in this stage. A finished job is kept for `keep_millis`.
pub fn change(job: &Job, event: &Event, keep_millis: i64) -> Option<Change> {
    let status = next_status(job, event, keep_millis)?;
    let is_removed = keep_millis == 0 && status.stage.is_finished();
    let mut change = Change::of(job, (!is_removed).then_some(status));
    let is_by_holder = !matches!(event, Event::Lapse | Event::Cancel | Event::Retry);
    if is_by_holder {
        change.from.sort_key = None;
    }
    Some(change)
}

fn next_status(job: &Job, event: &Event, keep_millis: i64) -> Option<Status> {
    let current = &job.status;
    let unclaimed = |stage, sort_key, spent, error: Option<&str>| Status {
        stage,
        sort_key,
        claim: None,
        spent,
        has_lapsed: current.has_lapsed || *event == Event::Lapse,
        result: None,
        error: error.map(str::to_owned),
    };
    let (kept, rank) = (SortKey::MillisFromNow(keep_millis), SortKey::Fixed(job.rank()));
    let failed = |spent, error| unclaimed(Stage::Failed, kept, spent, Some(error));

    let Some(claim) = &current.claim else {
        return match (event, current.stage) {
            (Event::Cancel, stage) if !stage.is_finished() => Some(failed(current.spent, CANCELLED)),
            (Event::Retry, Stage::Failed) => {
                let (stage, key) = first_stage(job.group.is_some(), job.priority, None);
                Some(Status { has_lapsed: false, ..unclaimed(stage, key, 0, None) })
            }
            _ => None,
        };
    };

    let has_run = match event {
        Event::GiveBack => false,
        Event::Lapse => claim.is_started,
        _ => true,
    };
    let spent = current.spent + u32::from(has_run);
    let after_failure = |error, backoff_millis| match backoff_millis {
        _ if spent >= job.attempts => failed(spent, error),
        0 => unclaimed(Stage::Ready, rank, spent, Some(error)),
        _ => unclaimed(Stage::Delayed, SortKey::MillisFromNow(backoff_millis), spent, Some(error)),
    };
    Some(match event {
        Event::Retry => return None,
        Event::Renew { lease_millis, is_started } => Status {
            sort_key: SortKey::MillisFromNow(*lease_millis),
            claim: Some(Claim { is_started: claim.is_started || *is_started, ..claim.clone() }),
            ..current.clone()
        },
        // The job stays claimed until its handler has ended, so that the next of its group cannot overlap it.
        Event::Cancel => Status { claim: Some(Claim { is_cancelled: true, ..claim.clone() }), ..current.clone() },
        _ if claim.is_cancelled => failed(spent, CANCELLED),
        Event::Succeed(result) => Status { result: Some(result.clone()), ..unclaimed(Stage::Done, kept, spent, None) },
        Event::FailForGood(error) => failed(spent, error),
        Event::Fail(error) => after_failure(error, backoff_millis(job, spent)),
        Event::Lapse if has_run => after_failure(LAPSED, jittered_backoff_millis(job, spent)),
        Event::Lapse | Event::GiveBack => unclaimed(Stage::Ready, rank, spent, current.error.as_deref()),
    })
}

/// The wait after this many failed attempts.
fn backoff_millis(job: &Job, spent: u32) -> i64 {
    let doubled = job.backoff_millis.saturating_mul(1 << spent.saturating_sub(1).min(32));
    doubled.min(LONGEST_BACKOFF_MILLIS.max(job.backoff_millis))
}

/// The backoff, and up to as much again. All the jobs of a dead worker lapse together, and if they came back
/// together the one that killed it would take the others with it each time.
fn jittered_backoff_millis(job: &Job, spent: u32) -> i64 {
    let backoff = backoff_millis(job, spent);
    backoff + fastrand::Rng::with_seed(job.seq.unsigned_abs() ^ (u64::from(spent) << 48)).i64(0..=backoff)
}
