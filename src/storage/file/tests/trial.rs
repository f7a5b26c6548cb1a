//! Plays a history on a fake disk with at most one fault, and checks each step against the model.

use std::mem;

use fastrand::Rng;

use super::fake_disk::{DISK_FULL, FakeDisk, Fault, SyncOf};
use super::history::{self, Action, Content, Edit, History, Step, observe};
use super::process::Process;
use crate::rules::session::Value;
use crate::rules::{Document, Kind};
use crate::storage::file::directory::PostCommit;
use crate::storage::file::envelope::Envelope;
use crate::{Error, Result};

/// How many steps are played after the one that a fault strikes.
const STEPS_AFTER_A_FAULT: usize = 2;

#[derive(Debug, Clone, Copy)]
pub struct Injection {
    pub fault: Fault,
    pub step: usize,
    pub call: usize,
}

#[derive(Default)]
pub struct Tally {
    /// For each step.
    pub calls: Vec<usize>,
    pub power_cuts: usize,
}

/// A write that has unlocked the key and has yet to sync the directory.
struct Unsettled {
    process: usize,
    post_commit: PostCommit,
    version: usize,
}

pub struct Trial<'a> {
    history: &'a History,
    injection: Option<Injection>,
    disk: FakeDisk,
    processes: [Process; 2],
    /// What a reader sees now.
    visible: Content,
    /// Everything that the key has held or may have held, in order.
    versions: Vec<Content>,
    /// A power cut must leave this version or a later one.
    acknowledged: usize,
    unsettled: Option<Unsettled>,
    /// A retried `forget` cannot tell that the log's removal was never synced, so the document may go first.
    may_orphan_log: bool,
    tally: Tally,
}

impl<'a> Trial<'a> {
    pub fn new(history: &'a History, injection: Option<Injection>, ignored: Option<SyncOf>) -> Self {
        let disk = FakeDisk::empty();
        disk.state().ignored = ignored;
        if history.kind != Kind::Thread {
            disk.state().medium.clock_step = 0;
        }
        Self {
            history,
            injection,
            processes: history.starts_logs.map(|starts_logs| Process::start(&disk, starts_logs)),
            disk,
            visible: Content::new(),
            versions: vec![Content::new()],
            acknowledged: 0,
            unsettled: None,
            may_orphan_log: false,
            tally: Tally::default(),
        }
    }

    pub fn play(mut self, rng: &mut Rng) -> Tally {
        let steps = self.injection.map_or(usize::MAX, |injection| injection.step + 1 + STEPS_AFTER_A_FAULT);
        for (index, step) in self.history.steps.iter().enumerate().take(steps) {
            // The trial with no fault has already cut the power in every step, so this one starts at its fault.
            if index == self.injection.map_or(0, |injection| injection.step) {
                self.disk.state().cutting = Some(rng.fork());
            }
            self.play_step(step, self.injection.filter(|injection| injection.step == index));
        }
        mem::take(&mut self.tally)
    }

    fn play_step(&mut self, step: &Step, injection: Option<Injection>) {
        let first_version = self.versions.len();
        let new = self.add_versions(step);
        let overtaken = self.unsettled.take();
        let mut post_commit = PostCommit::default();

        let calls_before = self.disk.state().calls;
        self.disk.state().fault = injection.map(|injection| (injection.fault, calls_before + injection.call));
        let mut outcome = self.perform(step, &mut post_commit);
        if !step.overtaken {
            outcome =
                outcome.and_then(|()| self.processes[step.process].runner.directory.sync_renames(&mut post_commit));
        }
        let fault = self.disk.state().struck();
        self.disk.state().fault = None;
        self.tally.calls.push(self.disk.state().calls - calls_before);
        assert_eq!(fault, injection.map(|injection| injection.fault), "the fault never struck");
        self.may_orphan_log |= fault.is_some() && matches!(step.action, Action::Forget);
        self.check_survivors();

        let version = self.versions.len() - 1;
        match (outcome, new) {
            _ if fault == Some(Fault::Kill) => {
                self.check_interrupted(first_version);
                self.processes[step.process] = Process::start(&self.disk, self.history.starts_logs[step.process]);
            }
            (Err(error), _) => self.check_failure(&error, fault, first_version),
            (Ok(()), None) => {}
            (Ok(()), Some(new)) => {
                self.visible = new;
                if step.overtaken {
                    self.unsettled = Some(Unsettled { process: step.process, post_commit, version });
                } else {
                    self.acknowledged = version;
                }
            }
        }
        self.cut_power();

        if let Some(Unsettled { process, mut post_commit, version }) = overtaken {
            self.processes[process].runner.directory.sync_renames(&mut post_commit).unwrap();
            self.check_survivors();
            self.acknowledged = self.acknowledged.max(version);
            self.cut_power();
        }
        if step.reads || fault.is_some() {
            for process in &self.processes {
                assert_eq!(observe(process, self.history.kind).unwrap(), self.visible, "a reader was misled");
            }
        }
    }

    /// Adds the versions that the step may leave, and returns the one that it means to, if it writes.
    fn add_versions(&mut self, step: &Step) -> Option<Content> {
        let new = match &step.action {
            Action::Put(content) => content.clone(),
            Action::Forget => Content::new(),
            Action::Batch(edits) => {
                let mut new = self.visible.clone();
                let mut writes = false;
                for edit in edits {
                    writes |= edit.apply(&mut new);
                }
                if !writes {
                    return None;
                }
                // An append to a log that was never acknowledged may leave its leading messages.
                let has_log = self.disk.content(&self.processes[0].files.log()).is_some();
                if has_log && edits.iter().all(|edit| matches!(edit, Edit::Record(_))) {
                    self.versions.extend((self.visible.len() + 1..new.len()).map(|len| new[..len].to_vec()));
                }
                new
            }
        };
        self.versions.push(new.clone());
        Some(new)
    }

    fn perform(&self, step: &Step, post_commit: &mut PostCommit) -> Result<()> {
        let process = &self.processes[step.process];
        let directory = &process.runner.directory;
        match &step.action {
            Action::Put(content) => {
                let document = Document::Value(Value::new(history::payload(self.history.kind, content))?);
                directory.put(&process.files, Envelope { document, expires_at: None }, &|| Ok(()), post_commit)
            }
            Action::Forget => directory.forget(&process.files, post_commit),
            Action::Batch(edits) => {
                let operations: Vec<_> = edits.iter().map(Edit::operation).collect();
                process.edit(&operations, post_commit)?.into_iter().try_for_each(|answer| answer.map(drop))
            }
        }
    }

    fn check_interrupted(&mut self, first_version: usize) {
        let found = observe(&Process::start(&self.disk, false), self.history.kind).unwrap();
        assert!(found == self.visible || self.versions[first_version..].contains(&found), "neither old nor new");
        self.visible = found;
    }

    fn check_failure(&mut self, error: &Error, fault: Option<Fault>, first_version: usize) {
        let (Error::Io { source, syscall, .. }, Some(fault)) = (error, fault) else { panic!("unprovoked: {error}") };
        let old = self.visible.clone();
        self.check_interrupted(first_version);
        // A failed write must leave the old content, unless a name had already changed. Only a sync or an unlink
        // comes after that.
        assert!(self.visible == old || matches!(*syscall, "fsync" | "unlink"), "changed despite {error}");
        let names: Vec<_> = self.disk.state().medium.names.keys().cloned().collect();
        assert!(names.iter().all(|name| !name.contains(".tmp")), "drafts remain: {names:?}");
        if fault == Fault::Full {
            assert_eq!((source.raw_os_error(), &self.visible), (Some(DISK_FULL), &old));
        }
    }

    fn cut_power(&mut self) {
        self.disk.state().cut_power();
        self.check_survivors();
    }

    fn check_survivors(&mut self) {
        let kind = self.history.kind;
        let survivors = mem::take(&mut self.disk.state().survivors);
        self.tally.power_cuts += survivors.len();
        for (index, medium) in survivors.into_iter().enumerate() {
            let disk = FakeDisk::new(medium);
            let process = Process::start(&disk, self.history.starts_logs[index % 2]);
            let mut found = observe(&process, kind).unwrap_or_else(|error| panic!("a power cut left damage: {error}"));
            let allowed = &self.versions[self.acknowledged..];
            assert!(allowed.contains(&found), "a power cut left {found:?}, not one of {allowed:?}");
            let has_key = disk.content(&process.files.document).is_some();
            let has_log = disk.content(&process.files.log()).is_some();
            assert!(has_key || !has_log || self.may_orphan_log, "a power cut left a log without its key");

            if index == 0 {
                let edit = Edit::adding(kind, "after the restart".into());
                process.run(&edit.operation()).unwrap();
                edit.apply(&mut found);
                assert_eq!(observe(&process, kind).unwrap(), found);
            }
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:?} after {} steps of {:?}", self.injection, self.tally.calls.len(), self.history);
        }
    }
}
