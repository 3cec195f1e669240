//! The open connections, and what each holds of the things that there is a limit to.
//!
//! One rule covers every stall. A client that keeps the service waiting is cut off after the timeout; or much sooner, if it
//! holds something that another client needs.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::limits::Limits;

/// The timeout is this many times the grace of a client that is in another's way.
const GRACES_PER_TIMEOUT: u32 = 20;
/// Cutting a connection between two requests loses nothing, so that needs only a moment's grace.
const GRACE_WHEN_IDLE: Duration = Duration::from_millis(100);
/// How often a request that waits looks for a client that has stalled since.
const RECHECK: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq)]
pub enum Resource {
    Connections,
    Requests,
    Streams,
    /// Bytes of large bodies and answers.
    Buffers,
    /// Bytes of large writes.
    Uploads,
    /// Requests that wait for such bytes. They are nobody's to cut off, so they must leave most places to others.
    Waits,
}

const RESOURCES: usize = 6;

struct Pool {
    size: usize,
    taken: AtomicUsize,
    freed: Notify,
}

/// One connection.
pub struct Client {
    accepted: Instant,
    /// When it last did its part, in milliseconds since it was accepted.
    moved: AtomicU64,
    /// While this is above zero, the client is waiting for the service.
    services_turns: AtomicUsize,
    held: [AtomicUsize; RESOURCES],
    is_cut: AtomicBool,
    pub task: OnceLock<AbortHandle>,
}

/// As long as this lasts, the client is not to blame for a silence.
pub struct ServicesTurn<'a>(&'a Client);

/// An amount of a resource, until it is dropped.
pub struct Share {
    pool: Arc<Pool>,
    client: Arc<Client>,
    resource: Resource,
    amount: usize,
}

pub struct Clients {
    /// By their addresses in memory.
    open: Mutex<HashMap<usize, Arc<Client>>>,
    pools: [Arc<Pool>; RESOURCES],
    patience: Duration,
    pub cut: Counter,
}

impl Client {
    pub fn new() -> Arc<Self> {
        let (moved, services_turns, held, is_cut, task) = Default::default();
        Arc::new(Client { accepted: Instant::now(), moved, services_turns, held, is_cut, task })
    }

    pub fn note_progress(&self) {
        self.moved.store(self.accepted.elapsed().as_millis() as u64, Relaxed);
    }

    pub fn services_turn(&self) -> ServicesTurn<'_> {
        self.services_turns.fetch_add(1, Relaxed);
        ServicesTurn(self)
    }

    /// How long it has kept the service waiting.
    fn stall(&self, now: Instant) -> Duration {
        let since = self.accepted + Duration::from_millis(self.moved.load(Relaxed));
        if self.services_turns.load(Relaxed) > 0 { Duration::ZERO } else { now.saturating_duration_since(since) }
    }

    fn holds(&self, resource: Resource) -> usize {
        self.held[resource as usize].load(Relaxed)
    }

    fn is_idle(&self) -> bool {
        self.held.iter().map(|held| held.load(Relaxed)).sum::<usize>() == self.holds(Resource::Connections)
    }
}

impl Drop for ServicesTurn<'_> {
    fn drop(&mut self) {
        self.0.note_progress();
        self.0.services_turns.fetch_sub(1, Relaxed);
    }
}

impl Share {
    /// Whether it is all that a request for this amount would get.
    pub fn covers(&self, amount: usize) -> bool {
        amount.min(self.pool.size) <= self.amount
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.client.held[self.resource as usize].fetch_sub(self.amount, Relaxed);
        self.pool.taken.fetch_sub(self.amount, Relaxed);
        self.pool.freed.notify_waiters();
    }
}

impl Clients {
    pub fn new(limits: &Limits) -> Self {
        let sizes = [
            limits.max_connections,
            limits.max_requests,
            limits.max_streams,
            limits.max_buffered,
            limits.max_write,
            limits.max_requests.div_ceil(4),
        ];
        let pools = sizes.map(|size| Arc::new(Pool { size, taken: AtomicUsize::new(0), freed: Notify::new() }));
        Clients { open: Mutex::default(), pools, patience: limits.patience(), cut: Counter::default() }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<usize, Arc<Client>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, client: &Arc<Client>) {
        self.open().insert(Arc::as_ptr(client).addr(), client.clone());
    }

    pub fn remove(&self, client: &Arc<Client>) {
        self.open().remove(&Arc::as_ptr(client).addr());
    }

    pub fn taken(&self, resource: Resource) -> usize {
        self.pools[resource as usize].taken.load(Relaxed)
    }

    pub fn grace(&self) -> Duration {
        self.patience / GRACES_PER_TIMEOUT
    }

    /// An amount beyond the whole pool takes the whole pool.
    pub fn try_take(&self, resource: Resource, amount: usize, client: &Arc<Client>) -> Option<Share> {
        let pool = &self.pools[resource as usize];
        let amount = amount.min(pool.size);
        pool.taken.fetch_update(Relaxed, Relaxed, |taken| Some(taken + amount).filter(|&all| all <= pool.size)).ok()?;
        client.held[resource as usize].fetch_add(amount, Relaxed);
        Some(Share { pool: pool.clone(), client: client.clone(), resource, amount })
    }

    /// Takes it from clients that have stalled, if need be, and otherwise waits for up to `wait`. There is no queue, in which
    /// a small amount would wait behind large ones.
    pub async fn take(&self, resource: Resource, amount: usize, client: &Arc<Client>, wait: Duration) -> Option<Share> {
        if let Some(share) = self.try_take(resource, amount, client) {
            return Some(share);
        }
        let (pool, began, _turn) = (&self.pools[resource as usize], Instant::now(), client.services_turn());
        loop {
            let freed = pool.freed.notified();
            if let Some(share) = self.try_take(resource, amount, client) {
                return Some(share);
            }
            let lacking = (pool.taken.load(Relaxed) + amount.min(pool.size)).saturating_sub(pool.size);
            if !self.make_room(resource, lacking) && began.elapsed() >= wait {
                return None;
            }
            // Either way, it is time to look again.
            let _ = tokio::time::timeout(RECHECK, freed).await;
        }
    }

    /// Cuts off those that have stalled longest, until this much of the resource will be free. Returns whether it will.
    pub fn make_room(&self, resource: Resource, mut lacking: usize) -> bool {
        let (now, open, mut stalled) = (Instant::now(), self.open(), Vec::new());
        for client in open.values().filter(|client| client.holds(resource) > 0) {
            let grace = if client.is_idle() { GRACE_WHEN_IDLE } else { self.grace() };
            match client.stall(now) {
                _ if client.is_cut.load(Relaxed) => lacking = lacking.saturating_sub(client.holds(resource)),
                stall if stall >= grace => stalled.push((stall, client)),
                _ => {}
            }
        }
        while lacking > 0
            && let Some(longest) = (0..stalled.len()).max_by_key(|&at| stalled[at].0)
        {
            let (_, client) = stalled.swap_remove(longest);
            lacking = lacking.saturating_sub(client.holds(resource));
            self.cut_off(client);
        }
        lacking == 0
    }

    /// Cuts off all that were past the timeout some time ago, and so have had the time to get their status.
    pub fn cut_overdue(&self, then: Instant) {
        self.open()
            .values()
            .filter(|client| client.stall(then) > self.patience)
            .for_each(|client| self.cut_off(client));
    }

    fn cut_off(&self, client: &Client) {
        if let Some(task) = client.task.get().filter(|_| !client.is_cut.swap(true, Relaxed)) {
            task.abort();
            self.cut.inc();
        }
    }
}
