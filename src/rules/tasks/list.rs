use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};

use serde::Deserialize;

use super::task::{Task, TaskState};
use crate::json::{Text, WithList};

const LARGEST_EXACT_INTEGER: f64 = 9_007_199_254_740_991.0;

/// A task list, with the indexes that keep a claim from scanning it.
#[derive(Debug, Deserialize)]
#[serde(from = "WithList<Task>")]
pub struct TaskList {
    tasks: Vec<Task>,
    next_id: i64,
    todo: BTreeSet<usize>,
    claimed: BTreeSet<usize>,
    /// Built by the first `add`; claims and releases never pay for it.
    ids: Option<HashSet<Box<str>>>,
    record_bytes: usize,
    pub(in crate::rules) changed: bool,
}

impl Default for TaskList {
    fn default() -> Self {
        WithList::default().into()
    }
}

impl From<WithList<Task>> for TaskList {
    fn from(WithList { fields, entries: tasks }: WithList<Task>) -> Self {
        let stored_next_id = fields.get(&Text::new("next_id")).and_then(|json| json.parse::<f64>().ok());
        let next_id = stored_next_id.filter(|id| id.abs() <= LARGEST_EXACT_INTEGER).unwrap_or(tasks.len() as f64 + 1.0);
        Self::of(tasks, next_id as i64)
    }
}

impl TaskList {
    fn of(tasks: Vec<Task>, next_id: i64) -> Self {
        let in_state = |state| (0..tasks.len()).filter(|&index| tasks[index].state() == state).collect();
        Self {
            next_id,
            todo: in_state(TaskState::Todo),
            claimed: in_state(TaskState::Claimed),
            ids: None,
            record_bytes: tasks.iter().map(|task| task.record().len()).sum(),
            changed: false,
            tasks,
        }
    }

    /// Says how many there were.
    pub(super) fn remove_finished(&mut self) -> usize {
        let finished = self.tasks.len() - self.todo.len() - self.claimed.len();
        if finished > 0 {
            let mut tasks = std::mem::take(&mut self.tasks);
            tasks.retain(|task| matches!(task.state(), TaskState::Todo | TaskState::Claimed));
            *self = Self { changed: true, ..Self::of(tasks, self.next_id) };
        }
        finished
    }

    pub(super) fn get(&self, index: usize) -> &Task {
        &self.tasks[index]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter()
    }

    /// A stored list may repeat an id; the first one answers to it.
    pub(super) fn index_of(&self, id: &Text) -> Option<usize> {
        self.tasks.iter().position(|task| task.id() == id.json())
    }

    pub(super) fn has_id(&mut self, id: &Text) -> bool {
        self.ids.get_or_insert_with(|| self.tasks.iter().map(|task| task.id().into()).collect()).contains(id.json())
    }

    pub(super) fn generate_id(&mut self) -> Text {
        loop {
            let id = Text::new(&format!("t-{}", self.next_id));
            self.next_id += 1;
            if !self.has_id(&id) {
                return id;
            }
        }
    }

    pub(super) fn first_todo(&self) -> Option<usize> {
        self.todo.first().copied()
    }

    pub(super) fn todo_count(&self) -> usize {
        self.todo.len()
    }

    pub(super) fn lapsed(&self, now: i64) -> impl Iterator<Item = usize> {
        self.claimed.iter().copied().filter(move |&index| self.tasks[index].has_lapsed(now))
    }

    pub(super) fn push(&mut self, id: &Text, instruction: &Text) -> &Task {
        let task = Task::new(id.json(), instruction.json(), TaskState::Todo, None, None);
        if let Some(ids) = &mut self.ids {
            ids.insert(id.json().into());
        }
        let index = self.tasks.len();
        self.todo.insert(index);
        self.record_bytes += task.record().len();
        self.changed = true;
        self.tasks.push(task);
        &self.tasks[index]
    }

    pub(super) fn update(&mut self, index: usize, change: impl FnOnce(&Task) -> Task) -> &Task {
        let task = change(&self.tasks[index]);
        for (state, members) in [(TaskState::Todo, &mut self.todo), (TaskState::Claimed, &mut self.claimed)] {
            if task.state() == state {
                members.insert(index);
            } else {
                members.remove(&index);
            }
        }
        self.record_bytes = self.record_bytes - self.tasks[index].record().len() + task.record().len();
        self.changed = true;
        self.tasks[index] = task;
        &self.tasks[index]
    }

    pub(in crate::rules) fn text_bytes(&self) -> usize {
        self.record_bytes + self.tasks.len()
    }

    pub(in crate::rules) fn memory_bytes(&self) -> usize {
        const INDEX_BYTES_PER_TASK: usize = 96;
        self.record_bytes + self.tasks.capacity() * (size_of::<Task>() + INDEX_BYTES_PER_TASK)
    }

    pub(in crate::rules) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(br#"{"tasks":["#)?;
        for (index, task) in self.tasks.iter().enumerate() {
            if index > 0 {
                out.write_all(b",")?;
            }
            out.write_all(task.record().as_bytes())?;
        }
        write!(out, r#"],"next_id":{}}}"#, self.next_id)
    }
}
