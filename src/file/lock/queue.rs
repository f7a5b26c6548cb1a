//! Fairness between processes. A waiter raises a flag numbered by its key and its arrival time, and
//! lets earlier flags go first. This only decides who tries next; the lock file decides who holds.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use crate::file::address::Address;
use crate::file::platform::{self, Flags};
use crate::runtime::RUNTIME;

/// Longer than the 25 ms between two polls of the other ports.
const GAP: Duration = Duration::from_millis(35);

/// A flag's number is 19 bits of the key, then 44 bits of time in these units: 55 years of uptime.
const TICK_MICROS: u128 = 100;
const TIME_BITS: u32 = 44;

/// What this process remembers of a key that it used lately.
#[derive(Clone, Copy, Default)]
struct Memory {
    released_at: Duration,
    /// Earlier flags belong to waiters that let a free lock lie, such as a stopped process.
    ignore_before: u64,
}

static MEMORY: LazyLock<Mutex<LruCache<u32, Memory>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(NonZeroUsize::new(1024).expect("1024 is not zero"))));

/// All of a directory's waiters raise their flags through one descriptor.
static BOARDS: LazyLock<Mutex<HashMap<PathBuf, Weak<Flags>>>> = LazyLock::new(Mutex::default);

struct RaisedFlag {
    board: Arc<Flags>,
    number: u64,
}

impl RaisedFlag {
    fn new(directory: &Path, number: u64) -> Option<Self> {
        let mut boards = BOARDS.lock();
        boards.retain(|_, board| board.strong_count() > 0);
        let board = boards.get(directory).and_then(Weak::upgrade).or_else(|| Flags::open(directory).map(Arc::new))?;
        boards.insert(directory.to_owned(), Arc::downgrade(&board));
        board.set(number, true);
        Some(Self { board, number })
    }
}

impl Drop for RaisedFlag {
    fn drop(&mut self) {
        self.board.set(self.number, false);
    }
}

/// A caller's place in the queue for a key.
pub struct Ticket {
    address: Arc<Address>,
    number: u64,
    flag: Option<RaisedFlag>,
}

impl Ticket {
    pub fn new(address: Arc<Address>) -> Self {
        let ticks = (platform::uptime().as_micros() / TICK_MICROS) as u64 % (1 << TIME_BITS);
        Self { number: first_number(&address) + ticks, address, flag: None }
    }

    fn directory(&self) -> &Path {
        self.address.document.parent().unwrap_or(&self.address.document)
    }

    /// Shows other processes that this caller waits.
    pub fn raise(&mut self) {
        if self.flag.is_none() {
            self.flag = RaisedFlag::new(self.directory(), self.number);
        }
    }

    pub fn is_behind(&self) -> bool {
        let ignore_before = MEMORY.lock().peek(&self.address.fingerprint).map_or(0, |memory| memory.ignore_before);
        let earlier = first_number(&self.address).max(ignore_before)..self.number;
        Flags::open(self.directory()).is_some_and(|flags| flags.any_raised(earlier))
    }

    /// The lock was free, yet nobody ahead took it: stop waiting for them.
    pub fn overtake(&self) {
        MEMORY.lock().get_or_insert_mut(self.address.fingerprint, Memory::default).ignore_before = self.number;
    }

    pub fn serve(mut self) -> Service {
        let waited = self.flag.take().is_some();
        Service { ticket: self, waited, since: platform::uptime() }
    }
}

fn first_number(address: &Address) -> u64 {
    u64::from(address.fingerprint >> 13) << TIME_BITS
}

/// A ticket whose caller holds the lock.
pub struct Service {
    ticket: Ticket,
    waited: bool,
    since: Duration,
}

impl Service {
    /// Call just before unlocking. Peers that poll would never find a busy key free, so whoever holds
    /// one as a second turns keeps the queue back for a moment. At most one holder a second does.
    pub fn end(mut self) {
        let now = platform::uptime();
        let mut memories = MEMORY.lock();
        let memory = memories.get_or_insert_mut(self.ticket.address.fingerprint, Memory::default);
        let free_before = self.since.saturating_sub(std::mem::replace(&mut memory.released_at, now));
        drop(memories);

        let is_busy = self.waited || free_before < (now.saturating_sub(self.since) / 10).min(GAP);
        if is_busy && now.as_secs() != self.since.as_secs() {
            self.ticket.raise();
            RUNTIME.spawn(async move {
                tokio::time::sleep(GAP).await;
                drop(self.ticket);
            });
        }
    }
}
