//! Everything that is asked of queues except working on one.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::storage::Exchange;
use super::{Queue, Queues};
use crate::json::Text;
use crate::rules::Answer;
use crate::rules::queue::input::{self, DEFAULT_KEEP_MILLIS, LONGEST_NAME, NewJob};
use crate::rules::queue::policy::{self, Event};
use crate::rules::queue::view::{JobCounts, JobView};
use crate::rules::queue::{Job, Place, Stage};
use crate::rules::tasks::TaskState;
use crate::{Error, Reply, Result};

/// A page ends early once it has this much, so that it fits in a JavaScript string.
const FULL_PAGE_BYTES: usize = 32 << 20;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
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
    /// Removes these groups' jobs from every queue.
    RemoveGroups {
        groups: Vec<String>,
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
                        queue.add(jobs, Box::new(|added| reply(added.and_then(|jobs| views(&jobs)))))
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
                json(&JobPage { jobs: jobs.iter().map(JobView::of).collect::<Result<_>>()?, cursor })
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
            QueueRequest::RemoveGroups { groups } => {
                let mut removed = 0;
                for queue in self.all().await? {
                    for group in &groups {
                        removed += self.0.retrying(|| queue.storage().remove_group(&queue.name, group)).await?;
                    }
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
            let is_applied_already =
                change.to.as_ref().is_some_and(|to| to.claim.is_some() && to.claim == change.from.claim);
            if is_applied_already || self.settled(&Exchange { changes: vec![change], ..Exchange::default() }).await? {
                return Ok(true);
            }
        }
    }

    /// Makes one change. Nobody hears that it got no answer while it can still land.
    async fn settled(&self, exchange: &Exchange) -> Result<bool> {
        match self.exchange(exchange).await {
            Err(error @ Error::Unavailable { may_have_applied: true, .. }) => {
                tokio::time::sleep(crate::storage::server::failure::TIMEOUT).await;
                Err(error)
            }
            exchanged => Ok(exchanged?.applied[0]),
        }
    }

    /// A page of jobs in the order of their stages, and the cursor of the next page if there is one.
    async fn list(
        &self,
        state: Option<TaskState>,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<(Vec<Job>, Option<String>)> {
        let (first_stage, first_place) = cursor.map_or(Ok((0, Place::START)), parse_cursor)?;
        let mut jobs = Vec::new();
        for stage in Stage::ALL.into_iter().skip(first_stage) {
            if jobs.len() <= limit && state.is_none_or(|state| state == stage.state()) {
                let after = if stage as usize == first_stage { first_place } else { Place::START };
                jobs.extend(self.page(stage, after, limit + 1 - jobs.len()).await?);
            }
        }
        let (mut kept, mut bytes) = (0, 0);
        while kept < jobs.len().min(limit) && bytes < FULL_PAGE_BYTES {
            bytes += jobs[kept].payload.len() + jobs[kept].status.result.as_ref().map_or(0, String::len);
            kept += 1;
        }
        let has_more = jobs.len() > kept;
        jobs.truncate(kept);
        let cursor = |last: &Job| format!("{}.{}.{}", last.status.stage as usize, last.place().sort_key, last.seq);
        let cursor = jobs.last().filter(|_| has_more).map(cursor);
        Ok((jobs, cursor))
    }

    async fn groups(&self, prefix: &str) -> Result<Vec<String>> {
        let (mut groups, mut least) = (Vec::new(), prefix.to_owned());
        while let Some(group) = self.server.retrying(|| self.storage().first_group(&self.name, &least)).await?
            && group.starts_with(prefix)
        {
            // No group holds a NUL, so this is the least text that comes after it.
            least = format!("{group}\u{1}");
            groups.push(group);
        }
        Ok(groups)
    }
}

fn parse_cursor(cursor: &str) -> Result<(usize, Place)> {
    match cursor.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<i64>>>().as_deref() {
        Some(&[stage @ 0..=5, sort_key, seq]) => Ok((stage as usize, Place { sort_key, seq })),
        _ => Err(Error::invalid("cursor must be one that list() gave")),
    }
}

fn views(jobs: &[Job]) -> Result<Answer> {
    json(&jobs.iter().map(JobView::of).collect::<Result<Vec<_>>>()?)
}

pub(super) fn json(value: &impl Serialize) -> Result<Answer> {
    serde_json::to_string(value).map(Answer::Json).map_err(Error::unmappable)
}
