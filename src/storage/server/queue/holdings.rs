//! The jobs that one worker holds, from their claim until their outcome is stored. Nothing here touches the store.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::count_that_fit;
use crate::rules::queue::input::{self, WorkSettings};
use crate::rules::queue::policy::{self, Event};
use crate::rules::queue::view::JobView;
use crate::rules::queue::{Change, Job};

/// Names one claim of one job within a worker.
pub type Handle = u64;

/// How a handler ended.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "HandlerReport"))]
pub enum Report {
    Returned(Handle, #[cfg_attr(test, ts(type = "JsonValue"))] Box<RawValue>),
    Threw(Handle, String),
    /// It returned something that cannot be stored, for this reason.
    Unstorable(Handle, String),
    NotCalled(Handle),
}

/// What the caller of the handlers has to act on.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "WorkerNews"))]
pub struct News {
    /// Each must be answered with a `Report`.
    start: Vec<(Handle, JobView)>,
    lost: Vec<Handle>,
    cancelled: Vec<Handle>,
    /// No news follows.
    pub(super) is_stopped: bool,
    /// The worker stopped without storing all of its outcomes.
    pub(super) gave_up: bool,
}

#[derive(Debug, PartialEq, Eq)]
enum Phase {
    /// It waits for a slot.
    Ahead,
    /// It has a slot, and waits for its start to be stored.
    Starting,
    Running,
    /// It waits for this to be stored.
    Ended(Event, Instant),
}

struct Held {
    job: Job,
    phase: Phase,
    /// When its current lease began, at the earliest.
    renewed_at: Instant,
}

/// A change that is on its way to the store.
pub struct Sent {
    pub handle: Handle,
    pub is_outcome: bool,
}

pub struct Holdings {
    settings: WorkSettings,
    lease: Duration,
    held: HashMap<Handle, Held>,
    last_handle: Handle,
    /// In the order that they are to start.
    ahead: VecDeque<Handle>,
    /// The jobs that wait for a write, other than those whose write is in flight.
    unwritten: Vec<Handle>,
    starting: usize,
    /// Handlers that have not reported. One whose job was lost keeps its slot.
    running: usize,
    pub is_stopping: bool,
    pub news: News,
}

impl Holdings {
    pub fn new(settings: WorkSettings) -> Self {
        Self {
            lease: settings.lease(),
            settings,
            held: HashMap::new(),
            last_handle: 0,
            ahead: VecDeque::new(),
            unwritten: Vec::new(),
            starting: 0,
            running: 0,
            is_stopping: false,
            news: News::default(),
        }
    }

    /// How many more jobs the worker may claim.
    pub fn room(&self) -> usize {
        let capacity = if self.is_stopping { 0 } else { self.settings.concurrency + self.settings.prefetch };
        capacity.saturating_sub(self.running + self.starting + self.ahead.len())
    }

    pub fn has_running_handlers(&self) -> bool {
        self.running > 0
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.running == 0 && self.held.is_empty()
    }

    /// Whether the worker has this very claim.
    pub fn has(&self, job: &Job) -> bool {
        self.held.values().any(|held| held.job.seq == job.seq && held.job.token() == job.token())
    }

    pub fn take_news(&mut self) -> Option<News> {
        let News { start, lost, cancelled, is_stopped, .. } = &self.news;
        if start.is_empty() && lost.is_empty() && cancelled.is_empty() && !is_stopped {
            return None;
        }
        let count = count_that_fit(start.iter().map(|(_, view)| view.bytes()));
        if count < start.len() {
            // A job's loss must not be told before its start, so the rest of the news waits for the last start.
            return Some(News { start: self.news.start.drain(..count).collect(), ..News::default() });
        }
        Some(std::mem::take(&mut self.news))
    }

    /// `asked_at` is when the claim was sent.
    pub fn add_claimed(&mut self, mut jobs: Vec<Job>, asked_at: Instant) {
        jobs.sort_unstable_by_key(|job| (job.rank(), job.seq));
        for job in jobs {
            self.last_handle += 1;
            self.held.insert(self.last_handle, Held { job, phase: Phase::Ahead, renewed_at: asked_at });
            self.ahead.push_back(self.last_handle);
        }
    }

    /// Gives each free slot a job. A worker that is stopping gives them all back instead.
    pub fn fill_slots(&mut self) {
        while (self.is_stopping || self.running + self.starting < self.settings.concurrency)
            && let Some(handle) = self.ahead.pop_front()
        {
            self.start(handle);
        }
    }

    fn start(&mut self, handle: Handle) {
        let Some(held) = self.held.get_mut(&handle) else { return };
        if self.is_stopping || held.job.is_cancelled() || held.renewed_at.elapsed() >= self.lease {
            return self.end(handle, Event::GiveBack);
        }
        if policy::must_store_start(&held.job) {
            held.phase = Phase::Starting;
            self.starting += 1;
            return self.unwritten.push(handle);
        }
        match JobView::starting(&held.job) {
            Ok(view) => {
                held.phase = Phase::Running;
                // The view has the payload now, and no change to a job writes it.
                held.job.payload = String::new();
                self.running += 1;
                self.news.start.push((handle, view));
            }
            Err(error) => self.end(handle, Event::FailForGood(input::error_text(&error.to_string()))),
        }
    }

    fn end(&mut self, handle: Handle, event: Event) {
        if let Some(held) = self.held.get_mut(&handle) {
            held.phase = Phase::Ended(event, Instant::now());
            self.unwritten.push(handle);
        }
    }

    pub fn take_report(&mut self, report: Report) {
        let (handle, event) = match report {
            Report::Returned(handle, result) => match input::value("a job's result", result.get()) {
                Ok(result) => (handle, Event::Succeed(result)),
                Err(error) => (handle, unstorable(&error.to_string())),
            },
            Report::Threw(handle, message) => (handle, Event::Fail(input::error_text(&message))),
            Report::Unstorable(handle, reason) => (handle, unstorable(&reason)),
            Report::NotCalled(handle) => (handle, Event::GiveBack),
        };
        self.running = self.running.saturating_sub(1);
        self.end(handle, event);
    }

    /// The starts and the outcomes that wait to be stored. Each must come back through `written` or `write_again`.
    pub fn take_unwritten(&mut self) -> (Vec<Sent>, Vec<Change>) {
        let handles = std::mem::take(&mut self.unwritten);
        self.changes(handles, |held| match &held.phase {
            Phase::Ended(event, _) => Some(event),
            _ => None,
        })
    }

    /// The renewals of the leases that are at least this old. A job whose outcome the store keeps refusing must
    /// come free in the end, so one that is overdue is left out.
    pub fn renewals(&self, age: Duration) -> (Vec<Sent>, Vec<Change>) {
        let is_due = |held: &Held| held.renewed_at.elapsed() >= age && !self.is_overdue(held);
        self.changes(self.held.iter().filter(|(_, held)| is_due(held)).map(|(handle, _)| *handle).collect(), |_| None)
    }

    /// Whether its outcome has waited for a whole lease.
    fn is_overdue(&self, held: &Held) -> bool {
        matches!(held.phase, Phase::Ended(_, ended_at) if ended_at.elapsed() >= self.lease)
    }

    /// A job for which `outcome` gives nothing is renewed.
    fn changes(&self, handles: Vec<Handle>, outcome: impl Fn(&Held) -> Option<&Event>) -> (Vec<Sent>, Vec<Change>) {
        let change = |handle| {
            let held = self.held.get(&handle)?;
            let is_started = !matches!(held.phase, Phase::Ahead | Phase::Ended(Event::GiveBack, _));
            let renewal = Event::Renew { lease_millis: self.settings.lease_millis, is_started };
            let change = policy::change(&held.job, outcome(held).unwrap_or(&renewal), self.settings.keep_millis)?;
            Some((Sent { handle, is_outcome: outcome(held).is_some() }, change))
        };
        let mut changes: Vec<_> = handles.into_iter().filter_map(change).collect();
        changes.sort_unstable_by_key(|(_, change)| change.seq);
        changes.into_iter().unzip()
    }

    /// A renewal that was sent at `asked_at` has been applied.
    pub fn renewed(&mut self, handle: Handle, change: &Change, asked_at: Instant) {
        let (Some(held), Some(to)) = (self.held.get_mut(&handle), &change.to) else { return };
        // Answers can come out of order, so a late one must not undo a newer time or a newer claim.
        held.renewed_at = held.renewed_at.max(asked_at);
        if held.job.status.claim == change.from.claim {
            held.job.status.claim.clone_from(&to.claim);
        }
    }

    /// A change from `take_unwritten` has been applied.
    pub fn written(&mut self, sent: &Sent, change: &Change, asked_at: Instant) {
        if sent.is_outcome {
            self.held.remove(&sent.handle);
        } else if self.held.contains_key(&sent.handle) {
            self.renewed(sent.handle, change, asked_at);
            self.starting -= 1;
            self.start(sent.handle);
        }
    }

    pub fn write_again(&mut self, handle: Handle) {
        if self.held.contains_key(&handle) {
            self.unwritten.push(handle);
        }
    }

    /// The store found a write too large, so the largest result gives way to an error.
    pub fn drop_largest_result(&mut self, reason: &str) {
        let results = self.held.values_mut().filter_map(|held| match &mut held.phase {
            Phase::Ended(event, _) => {
                let Event::Succeed(result) = event else { return None };
                Some((result.len(), event))
            }
            _ => None,
        });
        if let Some((_, event)) = results.max_by_key(|(bytes, _)| *bytes) {
            *event = unstorable(reason);
        }
    }

    /// The store keeps refusing a write, so the outcomes that have waited for a whole lease are left to lapse.
    pub fn drop_overdue(&mut self) {
        let overdue: Vec<_> =
            self.held.iter().filter(|(_, held)| self.is_overdue(held)).map(|(handle, _)| *handle).collect();
        for handle in overdue {
            self.lose(handle);
        }
    }

    /// A change was refused, and this is the job as the store now has it. If the claim is still ours, then it
    /// has been cancelled, or a write of ours has landed unheard.
    pub fn reconcile(&mut self, handle: Handle, stored: Option<&Job>) {
        let Some(held) = self.held.get_mut(&handle) else { return };
        let Some(stored) = stored.filter(|stored| stored.token() == held.job.token()) else { return self.lose(handle) };
        if stored.is_cancelled() && !held.job.is_cancelled() && held.phase == Phase::Running {
            self.news.cancelled.push(handle);
        }
        held.job.status.claim.clone_from(&stored.status.claim);
    }

    /// Gives up the running jobs whose leases may have lapsed, and says when the next one may. The others need no
    /// watching: `start` checks the lease of a job that was fetched ahead, and the store refuses a late outcome.
    pub fn lose_lapsed(&mut self) -> Option<Instant> {
        let running = self.held.iter().filter(|(_, held)| held.phase == Phase::Running);
        let ends: Vec<_> = running.map(|(handle, held)| (*handle, held.renewed_at + self.lease)).collect();
        let now = Instant::now();
        for (handle, _) in ends.iter().filter(|(_, end)| *end <= now) {
            self.lose(*handle);
        }
        ends.into_iter().map(|(_, end)| end).filter(|end| *end > now).min()
    }

    fn lose(&mut self, handle: Handle) {
        match self.held.remove(&handle).map(|held| held.phase) {
            Some(Phase::Running) => self.news.lost.push(handle),
            Some(Phase::Starting) => self.starting -= 1,
            Some(Phase::Ahead) => self.ahead.retain(|other| *other != handle),
            Some(Phase::Ended(..)) | None => {}
        }
    }
}

/// The handler's work is done, so the job is not tried again.
fn unstorable(reason: &str) -> Event {
    Event::FailForGood(input::error_text(&format!("The handler succeeded, but its result cannot be stored: {reason}.")))
}
