//! What Prometheus scrapes.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    pub queries: Counter,
    pub refreshes: Counter,
    pub in_progress: Gauge,
    pub rows: Gauge,
    pub stale: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(to: &mut Registry, name: &str, help: &str, new: M) -> M {
            to.register(name, help, new.clone());
            new
        }
        let seconds: Family<Labels, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(1e-4, 2.0, 18)));
        let mut registry = Registry::with_prefix("lshdb");
        let to = &mut registry;
        Metrics {
            requests: add(to, "requests", "Requests answered", Family::default()),
            seconds: add(to, "request_seconds", "Time from a request's headers to its answer", seconds),
            queries: add(to, "queries", "Queries answered; a request may hold many", Counter::default()),
            refreshes: add(to, "refreshes", "Moves to a new file or commit", Counter::default()),
            in_progress: add(to, "requests_in_progress", "Requests being read, waiting or running", Gauge::default()),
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
    pub fn observe(&self, path: &str, status: StatusCode, time: Duration) {
        let mut labels = vec![("path", path.to_owned())];
        self.seconds.get_or_create(&labels).observe(time.as_secs_f64());
        labels.push(("status", status.as_str().to_owned()));
        self.requests.get_or_create(&labels).inc();
    }

    pub fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }
}
