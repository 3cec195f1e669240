//! What all requests share: the index that is served, the clients, and the limits.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use axum::http::StatusCode;
use lshdb::{Index, Store};

use super::access::Access;
use super::clients::Clients;
use super::failure::{Failure, Result};
use super::limits::Limits;
use super::metrics::Metrics;

pub struct Service {
    source: RwLock<Option<Source>>,
    /// Whether it was started to take writes.
    pub takes_writes: bool,
    pub access: Access,
    pub clients: Clients,
    pub limits: Limits,
    pub metrics: Metrics,
}

/// Where requests get their snapshot, once it has been verified. A request keeps the one that it started with.
#[derive(Clone)]
pub enum Source {
    Followed(Index),
    /// It always shows its last commit, so a write is visible before it is acknowledged.
    Written(Arc<Store>),
}

/// For a lock that guards nothing that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Service {
    pub fn new(access: Access, limits: Limits, takes_writes: bool) -> Self {
        let clients = Clients::new(&limits);
        Service { source: RwLock::default(), takes_writes, access, metrics: Metrics::new(&clients), clients, limits }
    }

    fn source(&self) -> Result<Source> {
        let source = self.source.read().unwrap_or_else(PoisonError::into_inner).clone();
        source.ok_or_else(|| Failure::unavailable("the index is still being opened and verified; see /ready"))
    }

    /// Using a snapshot, and dropping one, can wait for the disk or a server. So this is not for the threads that serve sockets.
    pub fn index(&self) -> Result<Index> {
        match self.source()? {
            Source::Followed(index) => Ok(index),
            Source::Written(store) => Ok(store.index()?),
        }
    }

    pub fn store(&self) -> Result<Arc<Store>> {
        match self.takes_writes.then(|| self.source()).transpose()? {
            Some(Source::Written(store)) => Ok(store),
            _ => Err(Failure::new(StatusCode::FORBIDDEN, "this service only reads; start it with --write")),
        }
    }

    /// The metrics, for which it takes a snapshot.
    pub fn report(&self) -> Result<String> {
        self.metrics.rows.set(self.index().map_or(0, |index| index.len() as i64));
        self.metrics.merge_failing.set(self.store().is_ok_and(|store| store.merge_failure().is_some()).into());
        self.metrics.text(&self.clients)
    }

    pub fn serve(&self, source: Option<Source>) {
        // Unmapping the old one takes time, so it is dropped outside the lock.
        let old = std::mem::replace(&mut *self.source.write().unwrap_or_else(PoisonError::into_inner), source);
        drop(old);
    }
}
