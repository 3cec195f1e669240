//! Opening an index for writing, behind any other writer.

use std::path::Path;
use std::time::Duration;

use lshdb::{Progress, Result, Store};

use crate::cli::Common;

#[derive(clap::Args, Clone, Copy)]
pub struct Waiting {
    /// If another writer has the index, queue for it this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    wait: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("expected 0 or more seconds")
}

impl Waiting {
    pub fn open(self, path: &Path, common: &Common, progress: impl Progress + 'static) -> Result<Store> {
        Store::open_waiting(path, self.wait.unwrap_or_default(), progress)?
            .threads(common.threads)
            .memory(common.memory)
    }
}
