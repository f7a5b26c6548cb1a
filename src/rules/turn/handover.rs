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
    let (Some(request), Some(answer)) = (&step.parked_by, &step.answered_by) else { return false };
    if !step.has_current_rows || request.is_marked {
        return false;
    }
    match last_run {
        Some(run) => !run.is_completed && run.began_after(request, answer),
        None => !(answer.is_marked || has_terms && step.parked_in == Some(Format::Current)),
    }
}

impl LastRun {
    /// An answer is stored under the id of the session's last run, so ids can usually tell, and need no clock.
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

/// PHP keeps no fractions.
fn second_of(time: &Text) -> Option<i64> {
    Some(time.plain()?.parse::<Timestamp>().ok()?.as_second())
}
