//! What all requests share: the snapshot that is served, and the limits.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use lshdb::{Index, Result};
use tokio::sync::Semaphore;

use super::access::Access;
use super::failure::Failure;
use super::metrics::Metrics;

pub struct Service {
    /// None until the first has been verified.
    pub current: RwLock<Option<Arc<Served>>>,
    pub access: Access,
    pub limits: Limits,
    pub metrics: Metrics,
    /// A permit for each request that may be in progress, and one for each that may run.
    pub admitted: Arc<Semaphore>,
    pub running: Arc<Semaphore>,
}

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest request body
    #[arg(long, value_name = "BYTES", default_value_t = 4 << 20, value_parser = positive())]
    pub max_body: usize,
    /// The most results for one query
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = positive())]
    pub max_k: usize,
    /// The most queries in one request
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = positive())]
    pub max_queries: usize,
    /// The most results, or rows by id, in one response
    #[arg(long, value_name = "N", default_value_t = 25_600, value_parser = positive())]
    pub max_results: usize,
    /// The most bytes of rows and payloads in one response
    #[arg(long, value_name = "BYTES", default_value_t = 32 << 20, value_parser = positive())]
    pub max_response: usize,
    /// The most requests that are being read, waiting or running. --threads of them run at once
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = positive())]
    pub max_requests: usize,
    /// How long a client may take over its headers or its body, and how long a stop waits for requests
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = positive())]
    pub timeout: usize,
}

pub fn positive() -> RangedU64ValueParser<usize> {
    (1..=u64::from(u32::MAX)).into()
}

impl Limits {
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.timeout as u64)
    }
}

/// A verified snapshot. A request keeps the one that it started with.
pub struct Served {
    pub index: Index,
}

impl Service {
    /// Runs work that may take long on a thread of its own, once one is free.
    pub async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let running = self.running.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            // The work goes on if the client leaves, so the permit stays with the work.
            let _running = running;
            work()
        });
        done.await.map_err(|error| Failure::internal("the request failed", error))?
    }

    pub fn served(&self) -> Result<Arc<Served>, Failure> {
        let served = self.current.read().unwrap_or_else(PoisonError::into_inner).clone();
        served.ok_or_else(|| Failure::unavailable("the index is still being opened and verified; see /ready"))
    }

    pub fn publish(&self, index: &Index) {
        let served = Arc::new(Served { index: index.clone() });
        // Unmapping the old one takes time, so it is dropped outside the lock.
        let old = self.current.write().unwrap_or_else(PoisonError::into_inner).replace(served);
        drop(old);
        self.metrics.rows.set(index.len() as i64);
    }
}
