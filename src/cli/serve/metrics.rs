//! What Prometheus scrapes.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::clients::{Clients, Resource};
use super::failure::{Failure, Result};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type ByPath = [(&'static str, &'static str); 1];
type ByPathAndStatus = (ByPath, [(&'static str, u16); 1]);

pub struct Metrics {
    registry: Registry,
    requests: Family<ByPathAndStatus, Counter>,
    seconds: Family<ByPath, Histogram>,
    pub queries: Counter,
    pub batches: Counter,
    pub commits: Counter,
    pub refreshes: Counter,
    pub stale: Gauge,
    pub rows: Gauge,
    pub merge_failing: Gauge,
    taken: [(Resource, Gauge); 5],
}

impl Metrics {
    pub fn new(clients: &Clients) -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(to: &mut Registry, name: &str, help: &str, new: M) -> M {
            to.register(name, help, new.clone());
            new
        }
        let seconds: Family<ByPath, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(1e-4, 2.0, 18)));
        let mut registry = Registry::with_prefix("lshdb");
        let to = &mut registry;
        add(to, "clients_cut", "Connections that were closed for being idle or stalled", clients.cut.clone());
        let taken = [
            (Resource::Connections, "connections", "Open connections"),
            (Resource::Requests, "requests_in_progress", "Requests being read, waiting or running"),
            (Resource::Streams, "streams", "Streams on their way"),
            (Resource::Buffers, "buffered_bytes", "Bytes of large bodies and answers on their way"),
            (Resource::Uploads, "write_bytes", "Bytes of large writes in progress"),
        ];
        Metrics {
            taken: taken.map(|(resource, name, help)| (resource, add(to, name, help, Gauge::default()))),
            merge_failing: add(to, "merge_failing", "1 while the writer's merges fail", Gauge::default()),
            batches: add(to, "batches", "Batches in which the queries of /search were answered", Counter::default()),
            commits: add(to, "commits", "Commits, each of which many writes may share", Counter::default()),
            requests: add(to, "requests", "Requests answered", Family::default()),
            seconds: add(to, "request_seconds", "Time from a request's headers to its answer", seconds),
            queries: add(to, "queries", "Queries answered; a request may hold many", Counter::default()),
            refreshes: add(to, "refreshes", "Moves to a new file or commit", Counter::default()),
            rows: add(to, "rows", "Rows in the snapshot that is served", Gauge::default()),
            stale: add(
                to,
                "stale",
                "1 while the index at the path is refused, and an older one served",
                Gauge::default(),
            ),
            registry,
        }
    }

    /// `path` is one of the routes, so that clients cannot make up labels.
    pub fn observe(&self, path: &'static str, status: StatusCode, time: Duration) {
        let path = [("path", path)];
        self.seconds.get_or_create(&path).observe(time.as_secs_f64());
        self.requests.get_or_create(&(path, [("status", status.as_u16())])).inc();
    }

    pub fn text(&self, clients: &Clients) -> Result<String> {
        self.taken.iter().for_each(|(resource, gauge)| _ = gauge.set(clients.taken(*resource) as i64));
        let mut text = String::new();
        encode(&mut text, &self.registry).map_err(|error| Failure::internal("the metrics cannot be written", error))?;
        Ok(text)
    }
}
