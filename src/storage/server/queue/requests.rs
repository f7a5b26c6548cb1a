//! Everything that is asked of queues except working on one.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::storage::Exchange;
use super::transfer::ExportedJob;
use super::{Queue, Queues};
use crate::json::Text;
use crate::rules::Answer;
use crate::rules::queue::input::{self, DEFAULT_KEEP_MILLIS, LONGEST_NAME, NewJob};
use crate::rules::queue::policy::{self, Event};
use crate::rules::queue::view::{JobCounts, JobView};
use crate::rules::queue::{Change, Job};
use crate::rules::tasks::TaskState;
use crate::storage::server::failure::TIMEOUT;
use crate::{Error, Reply, Result};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum QueueRequest {
    Add {
        queue: Text,
        jobs: Vec<NewJob>,
    },
    Find {
        queue: Text,
        id: Text,
    },
    Counts {
        queue: Text,
    },
    List {
        queue: Text,
        state: Option<TaskState>,
        limit: Option<f64>,
        cursor: Option<String>,
    },
    Retry {
        queue: Text,
        id: Text,
    },
    Cancel {
        queue: Text,
        id: Text,
    },
    Names,
    /// The groups in any queue that start with the prefix.
    Groups {
        prefix: String,
    },
    Check {
        queue: Text,
        cursor: Option<String>,
    },
    Export {
        queue: Text,
        cursor: Option<String>,
    },
    Import {
        queue: Text,
        jobs: Vec<ExportedJob>,
        overwrite: bool,
    },
    /// Removes a group's jobs from every queue, or only counts them.
    RemoveGroup {
        group: String,
        dry_run: bool,
    },
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "JobViewPage"))]
pub struct JobPage {
    jobs: Vec<JobView>,
    cursor: Option<String>,
}

impl Queues {
    /// `request` is a `QueueRequest` as JSON.
    pub fn answer(&self, request: &str, reply: Reply<Answer>) {
        match serde_json::from_str(request) {
            Err(error) => reply(Err(Error::invalid(error))),
            // An add takes its place in line before this returns, so that jobs keep the order of the calls.
            Ok(QueueRequest::Add { queue, jobs }) => {
                // Ids that rise with time go to the end of the index, however large it is.
                match (self.queue(&queue), input::jobs(jobs, || Uuid::now_v7().to_string())) {
                    (Ok(queue), Ok(jobs)) => {
                        queue.add(jobs, Box::new(|added| reply(added.and_then(|jobs| json(&views(&jobs)?)))));
                    }
                    (Err(error), _) | (_, Err(error)) => reply(Err(error)),
                }
            }
            Ok(request) => {
                let queues = Self(self.0.clone());
                self.0.spawn(async move { reply(queues.run(request).await) });
            }
        }
    }

    fn queue(&self, name: &Text) -> Result<Queue> {
        Ok(Queue { server: self.0.clone(), name: input::queue_name(name)? })
    }

    async fn all(&self) -> Result<Vec<Queue>> {
        let names = self.0.retrying(|| self.0.backend.queues().names()).await?;
        Ok(names.into_iter().map(|name| Queue { server: self.0.clone(), name }).collect())
    }

    async fn run(&self, request: QueueRequest) -> Result<Answer> {
        match request {
            QueueRequest::Add { .. } => unreachable!("an add is never spawned"),
            QueueRequest::Find { queue, id } => {
                json(&self.queue(&queue)?.find_one(&id).await?.as_ref().map(JobView::of).transpose()?)
            }
            QueueRequest::Counts { queue } => {
                let queue = self.queue(&queue)?;
                json(&JobCounts::of(self.0.retrying(|| queue.storage().counts(&queue.name)).await?))
            }
            QueueRequest::List { queue, state, limit, cursor } => {
                let limit = input::whole("limit", limit.unwrap_or(100.0), 1.0..=1000.0)? as usize;
                let (jobs, cursor) = self.queue(&queue)?.list(state, limit, cursor.as_deref()).await?;
                json(&JobPage { jobs: views(&jobs)?, cursor })
            }
            QueueRequest::Retry { queue, id } => json(&self.queue(&queue)?.apply(&id, &Event::Retry).await?),
            QueueRequest::Cancel { queue, id } => json(&self.queue(&queue)?.apply(&id, &Event::Cancel).await?),
            QueueRequest::Names => json(&self.all().await?.iter().map(|queue| &queue.name).collect::<Vec<_>>()),
            QueueRequest::Groups { prefix } => {
                let mut groups = std::collections::BTreeSet::new();
                for queue in self.all().await? {
                    groups.extend(queue.groups(&prefix).await?);
                }
                json(&groups)
            }
            QueueRequest::Check { queue, cursor } => json(&self.queue(&queue)?.check(cursor.as_deref()).await?),
            QueueRequest::Export { queue, cursor } => json(&self.queue(&queue)?.export(cursor.as_deref()).await?),
            QueueRequest::Import { queue, jobs, overwrite } => {
                json(&self.queue(&queue)?.import(jobs, overwrite).await?)
            }
            QueueRequest::RemoveGroup { group, dry_run } => {
                let mut removed = 0;
                for queue in self.all().await? {
                    let count = self.0.retrying(|| queue.storage().count_group(&queue.name, &group)).await?;
                    if count > 0 && !dry_run {
                        self.0.retrying(|| queue.storage().remove_group(&queue.name, &group)).await?;
                    }
                    removed += count;
                }
                json(&removed)
            }
        }
    }
}

impl Queue {
    async fn find_one(&self, id: &Text) -> Result<Option<Job>> {
        Ok(self.find(&[input::name("id", id, LONGEST_NAME)?]).await?.pop())
    }

    /// Says whether the job exists and the event applied to it.
    async fn apply(&self, id: &Text, event: &Event) -> Result<bool> {
        loop {
            let job = self.find_one(id).await?;
            let Some(change) = job.and_then(|job| policy::change(&job, event, DEFAULT_KEEP_MILLIS)) else {
                return Ok(false);
            };
            // Cancelling a claim that is cancelled already changes nothing, and MySQL would report that as a refusal.
            if change.to.as_ref().is_some_and(|to| to.claim.is_some() && to.claim == change.from.claim) {
                return Ok(true);
            }
            let is_applied = self.write_change(change).await?;
            if is_applied {
                return Ok(true);
            }
        }
    }

    /// Says whether the change applied. A write that got no answer can still land until its deadline, so the caller
    /// hears of that failure only afterwards.
    async fn write_change(&self, change: Change) -> Result<bool> {
        match self.exchange(&Exchange::of(vec![change])).await {
            Err(error @ Error::Unavailable { may_have_applied: true, .. }) => {
                tokio::time::sleep(TIMEOUT).await;
                Err(error)
            }
            exchanged => Ok(exchanged?.applied[0]),
        }
    }
}

fn views(jobs: &[Job]) -> Result<Vec<JobView>> {
    jobs.iter().map(JobView::of).collect()
}

pub(super) fn json(value: &impl Serialize) -> Result<Answer> {
    serde_json::to_string(value).map(Answer::Json).map_err(Error::unmappable)
}
