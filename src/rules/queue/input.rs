//! What callers may add and ask for, with the defaults and the limits. `php/src/Queue/` has the same ones.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Job, SortKey, Status, first_stage};
use crate::json::{self, Text};
use crate::{Error, Result};

pub const LONGEST_QUEUE_NAME: usize = 100;

/// For an id or a group.
pub const LONGEST_NAME: usize = 255;

/// For a payload or a result, as JSON.
const MOST_VALUE_BYTES: usize = 8 << 20;

/// The deepest value that PHP's `json_decode` reads by default.
const MOST_DEPTH: usize = 511;

const MOST_ERROR_BYTES: usize = 8 << 10;

/// One call's jobs are one transaction, which has to end within a write's deadline.
const MOST_JOBS_AT_ONCE: usize = 100_000;
const MOST_BYTES_AT_ONCE: usize = 64 << 20;

/// A hundred years.
const MOST_SECONDS: f64 = 3_155_760_000.0;

pub const DEFAULT_KEEP_MILLIS: i64 = 7 * 24 * 3_600_000;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct NewJob {
    #[cfg_attr(test, ts(type = "unknown"))]
    payload: Box<RawValue>,
    id: Option<Text>,
    delay_seconds: Option<f64>,
    priority: Option<f64>,
    attempts: Option<f64>,
    backoff_seconds: Option<f64>,
    group: Option<Text>,
}

impl NewJob {
    fn into_job(self, new_id: impl FnOnce() -> String) -> Result<Job> {
        let id = match &self.id {
            Some(id) => name("id", id, LONGEST_NAME)?,
            None => new_id(),
        };
        let group = self.group.as_ref().map(|group| name("group", group, LONGEST_NAME)).transpose()?;
        let priority = whole("priority", self.priority.unwrap_or(0.0), -1e9..=1e9)? as i32;
        let delay = millis("delaySeconds", self.delay_seconds.unwrap_or(0.0), 0.0..=MOST_SECONDS)?;
        let due = (delay > 0).then_some(SortKey::MillisFromNow(delay));
        let (stage, sort_key) = first_stage(group.is_some(), priority, due);
        Ok(Job {
            id,
            seq: 0,
            payload: value("a job's payload", self.payload.get())?,
            priority,
            attempts: whole("attempts", self.attempts.unwrap_or(3.0), 1.0..=1e6)? as u32,
            backoff_millis: millis("backoffSeconds", self.backoff_seconds.unwrap_or(1.0), 0.0..=MOST_SECONDS)?,
            run_at: due.filter(|_| group.is_some()).unwrap_or(SortKey::Fixed(0)),
            group,
            status: Status { stage, sort_key, claim: None, spent: 0, has_lapsed: false, result: None, error: None },
        })
    }
}

/// One bad job refuses them all.
pub fn jobs(new: Vec<NewJob>, new_id: impl Fn() -> String) -> Result<Vec<Job>> {
    let jobs = new.into_iter().map(|job| job.into_job(&new_id)).collect::<Result<Vec<_>>>()?;
    let bytes: usize = jobs.iter().map(|job| job.payload.len()).sum();
    if jobs.len() > MOST_JOBS_AT_ONCE || bytes > MOST_BYTES_AT_ONCE {
        let (count, mebibytes) = (jobs.len(), MOST_BYTES_AT_ONCE >> 20);
        return Err(Error::LimitExceeded {
            detail: format!(
                "one call adds up to {MOST_JOBS_AT_ONCE} jobs and {mebibytes} MiB, not {count} jobs and {bytes} bytes"
            ),
        });
    }
    Ok(jobs)
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields, rename = "WorkRequest"))]
pub struct WorkOptions {
    queue: Text,
    concurrency: Option<f64>,
    lease_seconds: Option<f64>,
    prefetch: Option<f64>,
    keep_seconds: Option<f64>,
}

#[derive(Debug, Clone)]
pub struct WorkSettings {
    pub queue: String,
    pub concurrency: usize,
    pub prefetch: usize,
    pub lease_millis: i64,
    pub keep_millis: i64,
}

impl WorkSettings {
    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_millis.unsigned_abs())
    }
}

impl WorkOptions {
    pub fn settings(&self) -> Result<WorkSettings> {
        let keep =
            self.keep_seconds.map(|seconds| millis("keepSeconds", seconds.min(MOST_SECONDS), 0.0..=MOST_SECONDS));
        Ok(WorkSettings {
            queue: queue_name(&self.queue)?,
            concurrency: whole("concurrency", self.concurrency.unwrap_or(1.0), 1.0..=10_000.0)? as usize,
            prefetch: whole("prefetch", self.prefetch.unwrap_or(0.0), 0.0..=10_000.0)? as usize,
            lease_millis: millis("leaseSeconds", self.lease_seconds.unwrap_or(30.0), 1.0..=86_400.0)?,
            keep_millis: keep.transpose()?.unwrap_or(DEFAULT_KEEP_MILLIS),
        })
    }
}

pub fn queue_name(text: &Text) -> Result<String> {
    name("a queue's name", text, LONGEST_QUEUE_NAME)
}

/// A text that every store keeps as it is.
pub fn name(what: &str, text: &Text, longest: usize) -> Result<String> {
    let Some(plain) = text.plain().filter(|plain| !plain.contains('\0')) else {
        return Err(Error::invalid(format_args!("{what} must not hold a NUL or half of a surrogate pair")));
    };
    match plain.chars().count() {
        length if (1..=longest).contains(&length) => Ok(plain),
        length => Err(Error::invalid(format_args!("{what} must have 1 to {longest} characters, not {length}"))),
    }
}

/// A payload or a result, in a form that PHP can read.
pub fn value(what: &str, json: &str) -> Result<String> {
    if json.len() > MOST_VALUE_BYTES {
        let (mebibytes, bytes) = (MOST_VALUE_BYTES >> 20, json.len());
        return Err(Error::LimitExceeded {
            detail: format!("{what} may take {mebibytes} MiB as JSON, not {bytes} bytes"),
        });
    }
    if json::exceeds_depth(json, MOST_DEPTH) {
        return Err(Error::LimitExceeded { detail: format!("{what} may nest {MOST_DEPTH} levels deep at most") });
    }
    Ok(json::replace_lone_surrogates(json).into_owned())
}

/// A handler's error, in a form that every store takes.
pub fn error_text(message: &str) -> String {
    match &message[..message.floor_char_boundary(MOST_ERROR_BYTES)] {
        "" => "The handler failed with no message.".into(),
        kept => kept.replace('\0', "\u{fffd}"),
    }
}

pub fn whole(what: &str, number: f64, range: RangeInclusive<f64>) -> Result<i64> {
    if range.contains(&number) && number.fract() == 0.0 {
        return Ok(number as i64);
    }
    let (least, most) = range.into_inner();
    Err(Error::invalid(format_args!("{what} must be a whole number from {least} to {most}, not {number}")))
}

fn millis(what: &str, seconds: f64, range: RangeInclusive<f64>) -> Result<i64> {
    if range.contains(&seconds) {
        return Ok((seconds * 1000.0).ceil() as i64);
    }
    let (least, most) = range.into_inner();
    Err(Error::invalid(format_args!("{what} must be from {least} to {most}, not {seconds}")))
}
