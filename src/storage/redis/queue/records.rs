//! A job as the two texts that Redis keeps of it. A NUL separates their parts, since none of the parts can hold one.

use crate::rules::queue::{Claim, Job, SortKey, Stage, Status};

/// The member, stage, sort key, record, progress, claim and run-at time.
pub type Row = (String, usize, i64, String, String, String, String);

/// `common.lua` has the same number.
const SEQ_DIGITS: usize = 13;

/// The job's member in the stages' sorted sets.
pub fn member(seq: i64, id: &str) -> String {
    format!("{seq:0SEQ_DIGITS$}{id}")
}

/// What never changes. The script puts the sequence number before it.
pub fn record(job: &Job) -> String {
    let Job { priority, attempts, backoff_millis, payload, .. } = job;
    format!(" {priority} {attempts} {backoff_millis}\0{}\0{payload}", job.group.as_deref().unwrap_or_default())
}

/// Empty for a job that nothing has happened to.
pub fn progress(status: &Status) -> String {
    let Status { spent, has_lapsed, result, error, .. } = status;
    if *spent == 0 && !has_lapsed && result.is_none() && error.is_none() {
        return String::new();
    }
    let (result, error) = (result.as_deref().unwrap_or_default(), error.as_deref().unwrap_or_default());
    format!("{spent} {}\0{result}\0{error}", u8::from(*has_lapsed))
}

/// A record that is missing or damaged gives a job with no payload, which a worker then fails. That write has to
/// name the job's member, so the sequence number is taken from the member and not from the record.
pub fn job((member, stage, sort_key, record, progress, claim, run_at): Row) -> Job {
    let (seq, id) = member.split_at_checked(SEQ_DIGITS).unwrap_or_default();
    let ([_seq, priority, attempts, backoff_millis], group, payload) = split(&record);
    let ([spent, lapsed], result, error) = split(&progress);
    Job {
        id: id.to_owned(),
        seq: seq.parse().unwrap_or(0),
        payload: payload.unwrap_or_default(),
        priority: priority as i32,
        attempts: attempts as u32,
        backoff_millis,
        group,
        run_at: SortKey::Fixed(run_at.parse().unwrap_or(0)),
        status: Status {
            stage: Stage::from_number(stage).unwrap_or(Stage::Failed),
            sort_key: SortKey::Fixed(sort_key),
            claim: Claim::parse(&claim),
            spent: spent as u32,
            has_lapsed: lapsed == 1,
            result,
            error,
        },
    }
}

/// Numbers, and two texts that are absent when empty.
fn split<const N: usize>(stored: &str) -> ([i64; N], Option<String>, Option<String>) {
    let mut parts = stored.splitn(3, '\0');
    let mut words = parts.next().unwrap_or_default().split(' ');
    let numbers = std::array::from_fn(|_| words.next().and_then(|word| word.parse().ok()).unwrap_or(0));
    let mut text = || parts.next().filter(|text| !text.is_empty()).map(str::to_owned);
    (numbers, text(), text())
}
