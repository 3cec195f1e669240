//! When a request that failed is made again.

use std::io::{self, ErrorKind};
use std::time::Duration;

/// Counts failures in a row, and waits twice as long after each.
pub struct Backoff {
    most_retries: u32,
    retries: u32,
    has_stalled: bool,
}

impl Backoff {
    /// Waits 1.5 seconds in all, since a wrong address should be reported soon.
    pub fn brief() -> Self {
        Backoff { most_retries: 4, retries: 0, has_stalled: false }
    }

    /// Waits 25 seconds in all, for a transfer that is under way.
    pub fn patient() -> Self {
        Backoff { most_retries: 8, ..Backoff::brief() }
    }

    /// Waits for the next try, or gives the error back if there is to be none.
    pub async fn after(&mut self, error: io::Error) -> io::Result<()> {
        // The other kinds are answers of the server, which it would only repeat.
        let is_transient = matches!(error.kind(), ErrorKind::Other | ErrorKind::TimedOut);
        // A stall has taken long by itself, so only one is forgiven.
        let stalled_again = error.kind() == ErrorKind::TimedOut && std::mem::replace(&mut self.has_stalled, true);
        if !is_transient || stalled_again || self.retries == self.most_retries {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(100 << self.retries)).await;
        self.retries += 1;
        Ok(())
    }

    pub async fn retry<T, F: Future<Output = io::Result<T>>>(mut self, attempt: impl Fn() -> F) -> io::Result<T> {
        loop {
            match attempt().await {
                Err(error) => self.after(error).await?,
                done => return done,
            }
        }
    }
}
