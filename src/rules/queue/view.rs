//! Jobs as callers see them.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Job, Stage};
use crate::rules::tasks::TaskState;
use crate::{Error, Result};

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct JobView {
    id: String,
    state: TaskState,
    #[cfg_attr(test, ts(type = "JsonValue"))]
    payload: Box<RawValue>,
    attempt: u32,
    #[cfg_attr(test, ts(type = "JsonValue"))]
    result: Option<Box<RawValue>>,
    error: Option<String>,
}

impl JobView {
    /// Fails if the stored payload or result is not JSON.
    pub fn of(job: &Job) -> Result<Self> {
        let raw = |what: &str, json: &str| {
            RawValue::from_string(json.to_owned()).map_err(|error| {
                Error::unmappable(format_args!("the {what} of job [{}] is not JSON ({error})", job.id))
            })
        };
        Ok(Self {
            id: job.id.clone(),
            state: job.status.stage.state(),
            payload: raw("payload", &job.payload)?,
            attempt: job.attempt(),
            result: job.status.result.as_deref().map(|result| raw("result", result)).transpose()?,
            error: job.status.error.clone(),
        })
    }

    /// For the handler, whose attempt counts whether or not the store has heard of it.
    pub fn starting(job: &Job) -> Result<Self> {
        Ok(Self { attempt: job.status.spent + 1, ..Self::of(job)? })
    }

    pub fn bytes(&self) -> usize {
        self.payload.get().len() + self.result.as_ref().map_or(0, |result| result.get().len())
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct JobCounts {
    todo: u64,
    claimed: u64,
    done: u64,
    failed: u64,
}

impl JobCounts {
    pub fn of(by_stage: [u64; 6]) -> Self {
        let count = |state| {
            Stage::ALL.into_iter().filter(|stage| stage.state() == state).map(|stage| by_stage[stage as usize]).sum()
        };
        Self {
            todo: count(TaskState::Todo),
            claimed: count(TaskState::Claimed),
            done: count(TaskState::Done),
            failed: count(TaskState::Failed),
        }
    }
}
