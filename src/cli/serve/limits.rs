//! What the clients may take.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;

/// A body or an answer of up to this size needs no share of memory, so it never waits for one.
pub const SMALL_BYTES: usize = 64 << 10;

#[derive(clap::Args, serde::Serialize, Clone, Copy)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest body of a request that reads
    #[arg(long, value_name = "BYTES", default_value_t = 4 << 20, value_parser = positive())]
    pub max_body: usize,
    /// The largest body of a write, and the most bytes of all large writes in progress
    #[arg(long, value_name = "BYTES", default_value_t = 256 << 20, value_parser = positive())]
    pub max_write: usize,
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
    /// The most bytes of all large bodies and answers that are on their way
    #[arg(long, value_name = "BYTES", default_value_t = 128 << 20, value_parser = positive())]
    pub max_buffered: usize,
    /// The most requests that are being read, waiting or running
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = positive())]
    pub max_requests: usize,
    /// The most answers of /scan and /neighbors that are on their way
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = positive())]
    pub max_streams: usize,
    /// The most connections. A further one takes the place of the one that has been idle longest
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = positive())]
    pub max_connections: usize,
    /// How long a read may wait and run
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = positive())]
    pub max_time: usize,
    /// How long a client may keep the service waiting, and how long a stop waits for requests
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

    pub fn longest_read(&self) -> Duration {
        Duration::from_secs(self.max_time as u64)
    }

    /// Gets leave to open as many files as the connections need, or else allows fewer. A quarter of the files stay for
    /// the index, whose merges and refreshes must not fail because of clients.
    #[cfg(unix)]
    pub fn fit_open_files(&mut self) {
        use nix::sys::resource::{Resource, getrlimit, setrlimit};

        let Ok((allowed, most)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
        let wanted = (self.max_connections as u64 * 4 / 3 + 1024).min(most);
        let is_raised = wanted > allowed && setrlimit(Resource::RLIMIT_NOFILE, wanted, most).is_ok();
        let files = if is_raised { wanted } else { allowed };
        self.max_connections = self.max_connections.min((files - files / 4) as usize).max(1);
    }

    #[cfg(not(unix))]
    pub fn fit_open_files(&mut self) {}
}
