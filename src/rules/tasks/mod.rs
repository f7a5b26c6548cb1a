//! The task state machine: `todo` to `claimed`, then to `done` or `failed`, or back when a lease lapses.

mod list;
mod task;

use serde::Deserialize;

pub use list::TaskList;
pub use task::{Task, TaskState};

use super::{Answer, Pages};
use crate::json::Text;
use crate::time::Millis;
use crate::{Error, Result};

/// Upstream's tests require extensions of 10 and 120 seconds to count from the second that has begun, which
/// costs them less than a tenth. A shorter one could lose most of its length that way, so it is rounded up.
const SHORTEST_FLOORED_EXTENSION: i64 = 10;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "TasksOperation", optional_fields = nullable))]
pub enum Operation {
    Add {
        instruction: Text,
        id: Option<Text>,
    },
    AddMany {
        instructions: Vec<Text>,
    },
    Claim {
        worker: Text,
        lease: f64,
    },
    Release {
        id: Text,
        worker: Text,
        outcome: TaskState,
    },
    /// `exhausted` and `remaining` are what the run's ledger said, inside the lock.
    Extend {
        id: Text,
        worker: Text,
        seconds: f64,
        exhausted: Option<Text>,
        remaining: Option<f64>,
    },
    /// A claimed task goes back to `todo`; with `worker`, only if that worker still holds it.
    Requeue {
        id: Text,
        worker: Option<Text>,
    },
    /// Every task on which the worker's lease is still running goes back to `todo`.
    RequeueHeldBy {
        worker: Text,
    },
    /// Done and failed tasks go. An id that was generated is not generated again.
    RemoveFinished,
    Pending,
    Counts,
    List {
        state: Option<TaskState>,
    },
    Find {
        id: Text,
    },
}

impl Operation {
    pub(super) fn is_edit(&self) -> bool {
        !matches!(self, Self::Pending | Self::Counts | Self::List { .. } | Self::Find { .. })
    }

    /// Whether it can give a waiting claim a task.
    pub fn makes_work(&self) -> bool {
        matches!(self, Self::Add { .. } | Self::AddMany { .. } | Self::Requeue { .. } | Self::RequeueHeldBy { .. })
    }

    pub(super) fn apply(&self, list: &mut TaskList, now: Millis) -> Result<Answer> {
        // An expiry is stored in whole seconds, and every port takes a lease as lapsed from that second on. A
        // lease counted from the second that has begun would be short by the part of it that has passed.
        let next_whole_second = (now / 1000.0).ceil() as i64;
        let now = (now / 1000.0).floor() as i64;
        match self {
            Self::Add { instruction, id } => {
                let id = match id {
                    Some(id) if list.has_id(id) => return Err(Error::DuplicateTaskId { id: id.clone() }),
                    Some(id) => id.clone(),
                    None => list.generate_id(),
                };
                Ok(Answer::json(list.push(&id, instruction).record()))
            }
            Self::AddMany { instructions } => {
                let add = |instruction| {
                    let id = list.generate_id();
                    list.push(&id, instruction).record().to_owned()
                };
                Ok(Answer::Json(format!("[{}]", instructions.iter().map(add).collect::<Vec<_>>().join(","))))
            }
            Self::Claim { worker, lease } => {
                free_lapsed(list, now);
                let Some(index) = list.first_todo() else { return Ok(Answer::null()) };
                let until = next_whole_second.saturating_add(*lease as i64);
                Ok(Answer::json(list.update(index, |task| task.claimed(worker, until)).record()))
            }
            Self::Release { id, worker, outcome } => {
                let index = held_by(list, id, worker, now)?;
                list.update(index, |task| task.unclaimed(*outcome));
                Ok(Answer::null())
            }
            Self::Extend { id, worker, seconds, exhausted, remaining } => {
                let index = held_by(list, id, worker, now)?;
                let granted = grant(*seconds, exhausted.as_ref(), *remaining)
                    .map_err(|reason| Error::LeaseNotExtendable { id: id.clone(), reason })?;
                let start = if granted < SHORTEST_FLOORED_EXTENSION { next_whole_second } else { now };
                let run_ends = remaining.map_or(i64::MAX, |remaining| now.saturating_add(remaining as i64));
                let until = start.saturating_add(granted).min(run_ends);
                list.update(index, |task| task.claimed(worker, until));
                Ok(Answer::json(until))
            }
            Self::Requeue { id, worker } => requeue(list, id, worker.as_ref()),
            Self::RequeueHeldBy { worker } => Ok(requeue_held_by(list, worker, now)),
            Self::RemoveFinished => Ok(Answer::json(list.remove_finished())),
            Self::Counts => {
                let count = |state| list.iter().filter(|task| task.state_at(now) == state).count();
                let [todo, claimed, done, failed] =
                    [TaskState::Todo, TaskState::Claimed, TaskState::Done, TaskState::Failed].map(count);
                Ok(Answer::Json(format!(r#"{{"todo":{todo},"claimed":{claimed},"done":{done},"failed":{failed}}}"#)))
            }
            Self::List { state } => {
                let mut pages = Pages::default();
                for task in list.iter().filter(|task| state.is_none_or(|state| task.state_at(now) == state)) {
                    pages.push(&task.record_at(now));
                }
                Ok(pages.finish())
            }
            Self::Pending => Ok(Answer::json(list.todo_count() + list.lapsed(now).count())),
            Self::Find { id } => {
                Ok(list.index_of(id).map_or_else(Answer::null, |index| Answer::json(list.get(index).record_at(now))))
            }
        }
    }
}

/// A task that is `todo` already stays so, which makes a requeue safe to repeat.
fn requeue(list: &mut TaskList, id: &Text, worker: Option<&Text>) -> Result<Answer> {
    let index = list.index_of(id).ok_or_else(|| Error::TaskNotFound { id: id.clone() })?;
    let task = list.get(index);
    match (task.state(), worker) {
        (state @ (TaskState::Done | TaskState::Failed), _) => Err(Error::TaskAlreadyTerminal { id: id.clone(), state }),
        (TaskState::Claimed, Some(worker)) if !task.is_held_by(worker) => Err(Error::TaskLeaseNotHeld {
            id: id.clone(),
            worker: worker.clone(),
            detail: "another worker is holding it",
        }),
        (TaskState::Claimed, _) => {
            Ok(Answer::json(list.update(index, |task| task.unclaimed(TaskState::Todo)).record()))
        }
        (TaskState::Todo, _) => Ok(Answer::json(task.record())),
    }
}

fn requeue_held_by(list: &mut TaskList, worker: &Text, now: i64) -> Answer {
    let held: Vec<_> = (list.iter().enumerate())
        .filter(|(_, task)| task.state_at(now) == TaskState::Claimed && task.is_held_by(worker))
        .map(|(index, _)| index)
        .collect();
    let mut pages = Pages::default();
    for index in held {
        pages.push(list.update(index, |task| task.unclaimed(TaskState::Todo)).record());
    }
    pages.finish()
}

fn free_lapsed(list: &mut TaskList, now: i64) {
    for index in list.lapsed(now).collect::<Vec<_>>() {
        list.update(index, |task| task.unclaimed(TaskState::Todo));
    }
}

/// Finds a task that `worker` holds. Lapsed leases are freed even when it refuses, unless the id is unknown.
fn held_by(list: &mut TaskList, id: &Text, worker: &Text, now: i64) -> Result<usize> {
    let index = list.index_of(id).ok_or_else(|| Error::TaskNotFound { id: id.clone() })?;
    let task = list.get(index);
    let not_held = |detail| Err(Error::TaskLeaseNotHeld { id: id.clone(), worker: worker.clone(), detail });
    let verdict = match task.state() {
        state @ (TaskState::Done | TaskState::Failed) => Err(Error::TaskAlreadyTerminal { id: id.clone(), state }),
        TaskState::Todo => not_held("nothing is holding it"),
        TaskState::Claimed if !task.is_held_by(worker) => not_held("another worker is holding it"),
        TaskState::Claimed if task.has_lapsed(now) => not_held("its lease has expired"),
        TaskState::Claimed => Ok(index),
    };
    free_lapsed(list, now);
    verdict
}

/// The seconds that the run can afford. A grant of none would end the lease at once, so it is a refusal.
fn grant(asked: f64, exhausted: Option<&Text>, remaining: Option<f64>) -> std::result::Result<i64, Text> {
    match (exhausted, asked.min(remaining.unwrap_or(asked)) as i64) {
        (Some(reason), _) => Err(reason.clone()),
        (None, ..=0) => Err(Text::new("time budget exhausted (less than a second is left)")),
        (None, granted) => Ok(granted),
    }
}
