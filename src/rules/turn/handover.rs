//! Whether a step that another runtime has had a part in can be taken over.

use jiff::Timestamp;
use serde::Deserialize;

use crate::json::Text;
use crate::rules::conversation::{Format, Origin, Step};
use crate::{Error, Result};

/// The run that the session's state names. Every port stores a run there before it runs a call.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct LastRun {
    id: Text,
    is_completed: bool,
    started_at: Text,
}

pub fn check_readable(step: &Step) -> Result<()> {
    match step.open_calls().find(|_| step.is_unreadable) {
        Some(progress) => Err(Error::ParkedElsewhere { id: progress.call.id.clone() }),
        None => Ok(()),
    }
}

/// A release that records no starts may have died inside an approved call, and left the thread just as if it had
/// never begun. What it does leave is a run that began after the approval and did not complete.
///
/// Without a run to go by, the call is trusted only if a release that records starts had a part in the step.
/// `has_terms` shows that for a step that we parked in this format, in a table that keeps no marks.
pub fn may_hide_a_start(step: &Step, last_run: Option<&LastRun>, has_terms: bool) -> bool {
    let Some(request) = step.parked_by.as_ref().filter(|request| !request.is_marked) else { return false };
    // Each approval is judged, since a later answer to another call is stored under the id of the run that died.
    let approved = step.open_calls().filter(|one| one.is_approved() || one.is_revoked);
    approved.filter_map(|one| one.answered_by.as_ref()).any(|answer| match last_run {
        Some(run) if run.is_completed => false,
        // PHP completes a run that parks, so this one has died or failed. Neither its id nor its time can show that
        // it began first: a streamed decision reuses the id, and rows have whole seconds in a zone that we may not know.
        Some(run) if run.is_from_php() => true,
        // Of the releases that record no starts, only PHP resumes a classic step.
        _ if !step.has_current_rows => false,
        Some(run) => run.began_after(request, answer),
        None => !(answer.is_marked || has_terms && step.parked_in == Some(Format::Current)),
    })
}

impl LastRun {
    /// PHP's ids are `run_` and 24 hex digits. Ours are too, but PHP ends a time with an offset and JavaScript with `Z`.
    fn is_from_php(&self) -> bool {
        let has_the_id = self.id.plain().is_some_and(|id| id.strip_prefix("run_").is_some_and(|hex| hex.len() == 24));
        let is_from_javascript = self.started_at.plain().is_some_and(|time| time.ends_with('Z'));
        has_the_id && !is_from_javascript
    }

    /// TypeScript leaves a run that parks as running. An answer is stored under the id of the session's last run, so
    /// ids can usually tell, and need no clock.
    fn began_after(&self, request: &Origin, answer: &Origin) -> bool {
        let started = second_of(&self.started_at);
        if request.run_id.as_ref() == Some(&self.id) {
            // A streamed decision goes on under the parked run's id, with a new start time.
            started > second_of(&request.recorded_at)
        } else if let Some(run_id) = &answer.run_id {
            *run_id != self.id
        } else {
            started.is_none() || started >= second_of(&answer.recorded_at)
        }
    }
}

/// SQL rows keep no fractions.
fn second_of(time: &Text) -> Option<i64> {
    Some(time.plain()?.parse::<Timestamp>().ok()?.as_second())
}
