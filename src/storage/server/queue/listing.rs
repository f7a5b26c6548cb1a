//! Reading a queue in pages.

use std::fmt;

use super::{Queue, count_that_fit};
use crate::rules::queue::{Job, Place, Stage};
use crate::rules::tasks::TaskState;
use crate::{Error, Result};

/// Where a page starts.
pub struct Cursor {
    pub stage: Stage,
    pub after: Place,
}

impl Cursor {
    /// `None` is the start of the queue.
    pub fn parse(text: Option<&str>) -> Result<Self> {
        let Some(text) = text else { return Ok(Self { stage: Stage::Ready, after: Place::START }) };
        match text.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<i64>>>().as_deref() {
            Some(&[stage @ 0..=5, sort_key, seq]) => {
                Ok(Self { stage: Stage::ALL[stage as usize], after: Place { sort_key, seq } })
            }
            _ => Err(Error::invalid("cursor must be one that list() gave")),
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.stage as usize, self.after.sort_key, self.after.seq)
    }
}

/// As many of the jobs as make a page, and the cursor of the next page if any are left over.
pub fn page_of(mut jobs: Vec<Job>, limit: usize) -> (Vec<Job>, Option<String>) {
    let bytes = |job: &Job| job.payload.len() + job.status.result.as_ref().map_or(0, String::len);
    let kept = count_that_fit(jobs.iter().take(limit).map(bytes));
    let has_more = jobs.len() > kept;
    jobs.truncate(kept);
    let cursor = jobs.last().filter(|_| has_more).map(|last| Cursor { stage: last.status.stage, after: last.place() });
    (jobs, cursor.map(|cursor| cursor.to_string()))
}

impl Queue {
    /// Jobs in the order of their stages, and the cursor of the next page if there is one.
    pub(super) async fn list(
        &self,
        state: Option<TaskState>,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<(Vec<Job>, Option<String>)> {
        let first = Cursor::parse(cursor)?;
        let mut jobs = Vec::new();
        for stage in Stage::ALL.into_iter().skip(first.stage as usize) {
            if jobs.len() <= limit && state.is_none_or(|state| state == stage.state()) {
                let after = if stage == first.stage { first.after } else { Place::START };
                jobs.extend(self.page(stage, after, limit + 1 - jobs.len()).await?);
            }
        }
        Ok(page_of(jobs, limit))
    }

    /// The groups that start with the prefix.
    pub(super) async fn groups(&self, prefix: &str) -> Result<Vec<String>> {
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
