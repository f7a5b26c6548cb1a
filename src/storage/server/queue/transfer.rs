//! Checking a queue's jobs, and copying them into another store, a page at a time.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Queue;
use super::listing::{Cursor, page_of};
use super::storage::Exchange;
use crate::rules::queue::input::DEFAULT_KEEP_MILLIS;
use crate::rules::queue::policy::{self, Event};
use crate::rules::queue::view::JobView;
use crate::rules::queue::{ADMITTED, Change, INCOMING, Job, Place, SortKey, Stage, Status, first_stage};
use crate::rules::tasks::TaskState;
use crate::{Error, Result};

const PAGE: usize = 400;

/// All that is kept of a job when it moves. Its JSON is in strings, so that a 64-bit integer stays exact.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ExportedJob {
    id: String,
    state: TaskState,
    /// When a waiting job is due, or 0; when a finished one may be removed.
    time: i64,
    payload: String,
    priority: i32,
    attempts: u32,
    backoff_millis: i64,
    group: Option<String>,
    spent: u32,
    has_lapsed: bool,
    result: Option<String>,
    error: Option<String>,
}

impl ExportedJob {
    /// A claim does not move, so the job is taken as its lapse would leave it, and without the backoff.
    fn of(mut job: Job, now: i64) -> Self {
        if let Some(lapsed) = policy::change(&job, &Event::Lapse, DEFAULT_KEEP_MILLIS).and_then(|change| change.to) {
            let time = if lapsed.stage.is_finished() { now + DEFAULT_KEEP_MILLIS } else { 0 };
            job.status = Status { sort_key: SortKey::Fixed(time), ..lapsed };
        }
        let time = match job.status.stage {
            Stage::Ready | Stage::Claimed => 0,
            Stage::Waiting => job.run_at.parts().0,
            Stage::Delayed | Stage::Done | Stage::Failed => job.place().sort_key,
        };
        let Job { id, payload, priority, attempts, backoff_millis, group, status, .. } = job;
        let Status { stage, spent, has_lapsed, result, error, .. } = status;
        let state = if stage.is_finished() { stage.state() } else { TaskState::Todo };
        Self { id, state, time, payload, priority, attempts, backoff_millis, group, spent, has_lapsed, result, error }
    }

    fn into_job(self) -> Job {
        let Self { id, state, time, payload, priority, attempts, backoff_millis, group, .. } = self;
        let (stage, sort_key) = match state {
            TaskState::Done => (Stage::Done, SortKey::Fixed(time)),
            TaskState::Failed => (Stage::Failed, SortKey::Fixed(time)),
            _ => first_stage(group.is_some(), priority, (time > 0).then_some(SortKey::Fixed(time))),
        };
        let run_at = if stage == Stage::Waiting { time } else { 0 };
        let status = Status {
            stage,
            sort_key,
            claim: None,
            spent: self.spent,
            has_lapsed: self.has_lapsed,
            result: self.result,
            error: self.error,
        };
        Job { id, seq: 0, payload, priority, attempts, backoff_millis, group, run_at: SortKey::Fixed(run_at), status }
    }

    /// A job that has come due loses its time, so a faithful copy can have another, and times are not compared.
    fn is_same_as(&self, stored: &Job) -> bool {
        *self == Self { time: self.time, ..Self::of(stored.clone(), 0) }
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ExportedPage {
    jobs: Vec<ExportedJob>,
    cursor: Option<String>,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ImportedJobs {
    copied: usize,
    unchanged: usize,
    /// The ids under which the queue has a different job.
    conflicts: Vec<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct JobCheck {
    checked: usize,
    damaged: Vec<DamagedJob>,
    cursor: Option<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct DamagedJob {
    id: String,
    detail: String,
}

impl Queue {
    pub(super) async fn check(&self, cursor: Option<&str>) -> Result<JobCheck> {
        let (jobs, cursor) = self.list(None, PAGE, cursor).await?;
        let damage = |job: &Job| {
            let detail = match JobView::of(job) {
                Err(error) => error.to_string(),
                Ok(_) if (job.status.stage == Stage::Claimed) != job.status.claim.is_some() => {
                    "its stage and its claim disagree".into()
                }
                Ok(_) if job.status.stage == Stage::Waiting && job.group.is_none() => {
                    "it waits for its group, and has none".into()
                }
                Ok(_) => return None,
            };
            Some(DamagedJob { id: job.id.clone(), detail })
        };
        Ok(JobCheck { checked: jobs.len(), damaged: jobs.iter().filter_map(damage).collect(), cursor })
    }

    /// Each group's head comes before its waiting jobs, and those come in the order of adding.
    pub(super) async fn export(&self, cursor: Option<&str>) -> Result<ExportedPage> {
        let Cursor { stage, after } = Cursor::parse(cursor)?;
        let mut jobs = Vec::new();
        if stage == Stage::Waiting {
            // The store lists incoming jobs before admitted ones, whatever their age, so the two are merged here.
            for sort_key in [INCOMING, ADMITTED] {
                let page = self.page(stage, Place { sort_key, seq: after.seq }, PAGE + 1).await?;
                jobs.extend(page.into_iter().filter(|job| job.place().sort_key == sort_key));
            }
            jobs.sort_unstable_by_key(|job| job.seq);
        } else {
            jobs = self.page(stage, after, PAGE + 1).await?;
        }
        let (jobs, cursor) = page_of(jobs, PAGE);
        let next_stage = Stage::from_number(stage as usize + 1).map(|stage| Cursor { stage, after: Place::START });
        let now = crate::time::now() as i64;
        Ok(ExportedPage {
            jobs: jobs.into_iter().map(|job| ExportedJob::of(job, now)).collect(),
            cursor: cursor.or(next_stage.map(|cursor| cursor.to_string())),
        })
    }

    /// Adds the jobs that the queue lacks, and reads them back.
    pub(super) async fn import(&self, jobs: Vec<ExportedJob>, overwrite: bool) -> Result<ImportedJobs> {
        let existing = self.by_id(&jobs).await?;
        let (mut report, mut new, mut replaced) = (ImportedJobs::default(), Vec::new(), Vec::new());
        for job in jobs {
            match existing.get(&job.id) {
                Some(stored) if job.is_same_as(stored) => report.unchanged += 1,
                Some(_) if !overwrite => report.conflicts.push(job.id),
                stored => {
                    replaced.extend(stored.map(|stored| Change::of(stored, None)));
                    new.push(job);
                }
            }
        }
        if !replaced.is_empty() {
            self.exchange(&Exchange::of(replaced)).await?;
        }

        let (reply, added) = oneshot::channel();
        self.add(new.iter().cloned().map(ExportedJob::into_job).collect(), Box::new(|jobs| _ = reply.send(jobs)));
        added.await.expect("an add panicked")?;
        let stored = self.by_id(&new).await?;
        if let Some(job) = new.iter().find(|job| !stored.get(&job.id).is_some_and(|stored| job.is_same_as(stored))) {
            return Err(Error::unmappable(format_args!("the job [{}] reads back differently from the target", job.id)));
        }
        Ok(ImportedJobs { copied: new.len(), ..report })
    }

    async fn by_id(&self, jobs: &[ExportedJob]) -> Result<HashMap<String, Job>> {
        let found = self.find(&jobs.iter().map(|job| job.id.clone()).collect::<Vec<_>>()).await?;
        Ok(found.into_iter().map(|job| (job.id.clone(), job)).collect())
    }
}
