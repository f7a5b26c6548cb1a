//! A long answer, as JSON arrays small enough for V8's young generation, where they are cheapest.

use std::fmt;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Answer;

/// The first page is short, so that its reader can start early.
const FIRST_PAGE_BYTES: usize = 16 << 10;
const LARGEST_PAGE_BYTES: usize = 96 << 10;

/// Takes pages as they are made, so that the caller parses one while the next is being read.
///
/// They count only if the call then answers null. A read may be abandoned and tried again, so the
/// outlet serves the first try that fills a page, and a later one answers with its own pages.
pub struct Outlet {
    send: Box<dyn Fn(String) + Send + Sync>,
    is_taken: AtomicBool,
}

impl Outlet {
    pub fn new(send: impl Fn(String) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { send: Box::new(send), is_taken: false.into() })
    }
}

impl fmt::Debug for Outlet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Outlet")
    }
}

#[derive(Default)]
pub(crate) struct Pages<'a> {
    outlet: Option<&'a Outlet>,
    kept: Vec<String>,
    filled: usize,
    open: String,
}

impl<'a> Pages<'a> {
    pub fn through(outlet: Option<&'a Outlet>) -> Self {
        Self { outlet, ..Self::default() }
    }

    pub fn push(&mut self, entry: &str) {
        if !self.open.is_empty() && self.open.len() + entry.len() >= self.page_bytes() {
            if self.filled == 0 {
                self.outlet = self.outlet.filter(|outlet| !outlet.is_taken.swap(true, Ordering::Relaxed));
            }
            self.close_page();
            self.open.reserve(self.page_bytes());
        }
        self.open.reserve(entry.len() + "[]".len());
        self.open.extend([if self.open.is_empty() { "[" } else { "," }, entry]);
    }

    pub fn finish(mut self) -> Answer {
        self.outlet = self.outlet.filter(|_| self.filled > 0);
        if !self.open.is_empty() {
            self.close_page();
        }
        if self.outlet.is_some() { Answer::null() } else { Answer::Pages(self.kept) }
    }

    fn page_bytes(&self) -> usize {
        FIRST_PAGE_BYTES.saturating_mul(self.filled + 1).min(LARGEST_PAGE_BYTES)
    }

    fn close_page(&mut self) {
        let page = mem::take(&mut self.open) + "]";
        self.filled += 1;
        match self.outlet {
            Some(outlet) => (outlet.send)(page),
            None => self.kept.push(page),
        }
    }
}
