//! A worker's look at its queue, once a second and whenever it is woken: whether anything is ready, and whether
//! time has brought anything due. If nothing has, the look is one query.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::storage::{Exchange, Outlook};
use super::worker::Shared;
use crate::Result;
use crate::rules::queue::policy::{self, Event};
use crate::rules::queue::{Change, INCOMING, Job, Place, SortKey, Stage};
use crate::storage::server::failure::TIMEOUT;
use crate::storage::server::wakeups::POLL_INTERVAL;

const CLAIMS_PER_PAGE: usize = 200;

/// How soon to look again when what is due was locked by another worker.
const PAUSE_WHEN_LOCKED: Duration = Duration::from_millis(50);

/// While jobs are ready, a worker spends this many times as long on them as on a backlog of upkeep.
const WORK_PER_UPKEEP: u32 = 9;

pub struct Upkeep {
    pub next_look: Instant,
    /// False once a claim or a look has found nothing more.
    pub may_have_ready: bool,
    /// The tokens of claims that got no answer, each with a time by which it has landed or never will.
    doubts: Vec<(String, Instant)>,
}

impl Upkeep {
    pub fn new() -> Self {
        Self { next_look: Instant::now(), may_have_ready: false, doubts: Vec::new() }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_look
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubts.is_empty()
    }

    /// Jobs may be claimed under this token with nobody knowing of them. They are given back, since their lapse
    /// would cost each an attempt that never ran.
    pub fn doubt(&mut self, token: String) {
        self.doubts.push((token, Instant::now() + TIMEOUT));
        self.next_look = Instant::now();
    }

    /// A busy worker takes no wake-ups, so it notes by itself when its own failures are due again.
    pub fn expect_delayed(&mut self, changes: &[Change]) {
        for to in changes.iter().filter_map(|change| change.to.as_ref()) {
            if let (Stage::Delayed, SortKey::MillisFromNow(millis)) = (to.stage, to.sort_key) {
                self.look_within(Duration::from_millis(millis.unsigned_abs()));
            }
        }
    }

    fn look_within(&mut self, wait: Duration) {
        self.next_look = self.next_look.min(Instant::now() + wait.min(POLL_INTERVAL));
    }

    pub async fn look(&mut self, shared: &Shared, is_stopping: bool) -> Result<()> {
        self.give_back_doubtful(shared).await?;
        if is_stopping {
            self.next_look = Instant::now() + POLL_INTERVAL;
            return Ok(());
        }
        let queue = &shared.queue;
        let outlook = queue.server.retrying(|| queue.storage().outlook(&queue.name)).await?;
        let began = Instant::now();
        self.may_have_ready = outlook.first_key(Stage::Ready).is_some();
        let had_ready = self.may_have_ready;

        let can_advance = [Stage::Delayed, Stage::Done, Stage::Failed].into_iter().any(|stage| outlook.is_due(stage))
            || outlook.first_key(Stage::Waiting) == Some(INCOMING);
        let has_advanced =
            can_advance && queue.server.retrying(|| queue.storage().advance(&queue.name, outlook)).await?;
        let has_ended_leases = outlook.is_due(Stage::Claimed) && end_lapsed(shared, outlook).await?;

        self.next_look = Instant::now() + POLL_INTERVAL;
        if has_advanced || has_ended_leases {
            self.may_have_ready = true;
            self.look_within(if had_ready { began.elapsed() * WORK_PER_UPKEEP } else { Duration::ZERO });
        } else if can_advance {
            self.look_within(PAUSE_WHEN_LOCKED);
        } else if let Some(due_at) = outlook.first_key(Stage::Delayed) {
            self.look_within(Duration::from_millis((due_at - outlook.now).unsigned_abs()));
        }
        Ok(())
    }

    async fn give_back_doubtful(&mut self, shared: &Shared) -> Result<()> {
        let began = Instant::now();
        let mut found_tokens = HashSet::new();
        let mut after = self.has_doubts().then_some(Place::START);
        while let Some(place) = after {
            let jobs = shared.queue.page(Stage::Claimed, place, CLAIMS_PER_PAGE).await?;
            after = jobs.last().filter(|_| jobs.len() == CLAIMS_PER_PAGE).map(Job::place);
            let is_doubtful = |job: &&Job| self.doubts.iter().any(|(token, _)| job.token() == Some(token));
            let doubtful: Vec<_> = jobs.iter().filter(is_doubtful).collect();
            apply(shared, &doubtful, &Event::GiveBack).await?;
            found_tokens.extend(doubtful.iter().filter_map(|job| job.token()).map(str::to_owned));
        }
        // A claim lands only once, and never after its deadline. So it stays in doubt only if it was not found and
        // could still land when this search began.
        self.doubts.retain(|(token, deadline)| !found_tokens.contains(token) && *deadline > began);
        Ok(())
    }
}

/// Ends the claims whose leases are over, and says whether there were any. The worker's own claims are left,
/// since their outcomes can still be stored.
async fn end_lapsed(shared: &Shared, outlook: Outlook) -> Result<bool> {
    let jobs = shared.queue.page(Stage::Claimed, Place::START, CLAIMS_PER_PAGE).await?;
    let is_own = |job: &Job| shared.update(|holdings| holdings.has(job));
    let lapsed: Vec<_> = jobs.iter().filter(|job| job.place().sort_key <= outlook.now && !is_own(job)).collect();
    apply(shared, &lapsed, &Event::Lapse).await
}

async fn apply(shared: &Shared, jobs: &[&Job], event: &Event) -> Result<bool> {
    let changes: Vec<_> =
        jobs.iter().filter_map(|job| policy::change(job, event, shared.settings.keep_millis)).collect();
    if changes.is_empty() {
        return Ok(false);
    }
    Ok(shared.queue.exchange(&Exchange::of(changes)).await?.applied.contains(&true))
}
