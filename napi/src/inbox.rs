//! Where a store's answers wait for JavaScript. A promise made in Rust costs more than a small operation
//! does, so all of the calls in flight share one, and each finds its answer by its ticket.

use std::collections::VecDeque;
use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{Either3, Object};
use parking_lot::Mutex;
use prism_harness::Reply;
use prism_harness::rules::{Answer, Outlet};

use crate::outcome::{Failure, Outcome, outcome};

/// Names one call. Negated, it marks a page that comes ahead of that call's answer.
pub type Ticket = i64;

#[derive(Default)]
struct Mail {
    last_ticket: Ticket,
    letters: VecDeque<(Ticket, Outcome)>,
    announce: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone, Default)]
pub struct Inbox(Arc<Mutex<Mail>>);

impl Inbox {
    pub fn open_call(&self) -> Pending {
        let mut mail = self.0.lock();
        mail.last_ticket += 1;
        Pending { inbox: self.clone(), ticket: mail.last_ticket, outcome: None }
    }

    /// Resolves once there is a letter, and never before the event loop has turned.
    pub fn arrival<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let (deferred, promise) = env.create_deferred()?;
        let announce = move || deferred.resolve(|_| Ok(()));
        let mut mail = self.0.lock();
        if mail.letters.is_empty() {
            mail.announce = Some(Box::new(announce));
        } else {
            announce();
        }
        Ok(promise)
    }

    pub fn next_ticket(&self) -> Option<Ticket> {
        self.0.lock().letters.front().map(|(ticket, _)| *ticket)
    }

    pub fn take(&self) -> Option<Outcome> {
        self.0.lock().letters.pop_front().map(|(_, outcome)| outcome)
    }

    fn post(&self, ticket: Ticket, outcome: Outcome) {
        let mut mail = self.0.lock();
        mail.letters.push_back((ticket, outcome));
        let announce = mail.announce.take();
        drop(mail);
        if let Some(announce) = announce {
            announce();
        }
    }
}

/// A call that has no answer yet. Dropping it posts one, so not even a panic leaves its caller waiting.
pub struct Pending {
    inbox: Inbox,
    ticket: Ticket,
    outcome: Option<Outcome>,
}

impl Pending {
    pub fn outlet(&self) -> Arc<Outlet> {
        let (inbox, ticket) = (self.inbox.clone(), self.ticket);
        Outlet::new(move |page| inbox.post(-ticket, Either3::A(page.into())))
    }

    /// `start` may reply from any thread.
    pub fn start(self, start: impl FnOnce(Reply<Answer>)) -> Ticket {
        let ticket = self.ticket;
        start(Box::new(move |result| self.answer(outcome(result))));
        ticket
    }

    fn answer(mut self, outcome: Outcome) {
        self.outcome = Some(outcome);
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.inbox.post(self.ticket, self.outcome.take().unwrap_or_else(|| Either3::C(Failure::of_panic())));
    }
}
