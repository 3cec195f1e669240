//! How a command gets an index from a server, and `lshdb publish`.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use lshdb::{Index, OpenOptions, PublishOptions, Result, without_secrets};

use crate::cli::Common;
use crate::cli::common::size;
use crate::cli::output::{note, summary};
use crate::cli::signals::Interruptible;

/// For the commands that read little of an index, once.
#[derive(clap::Args)]
pub struct FetchArguments {
    /// For a URL: download and verify all of the index, in place of fetching only what is read
    #[arg(long)]
    whole: bool,
    /// For a URL: the disk that fetched pages may take, such as 2G [default: 10G]
    #[arg(long, value_name = "SIZE", value_parser = size, conflicts_with = "whole")]
    cache: Option<usize>,
}

impl FetchArguments {
    pub fn options(&self) -> OpenOptions {
        OpenOptions { lazy: !self.whole, cache: self.cache.map(|bytes| bytes as u64), ..OpenOptions::default() }
    }
}

#[derive(clap::Args)]
pub struct PublishArguments {
    /// The store. Its writer may be at work
    store: PathBuf,
    /// A folder on a server, such as s3://bucket/live/
    url: PathBuf,
    /// Replace what is there even if another publisher put it there
    #[arg(long)]
    force: bool,
    /// How long files stay on the server after a commit has left them out
    #[arg(long, value_name = "SECONDS", default_value_t = PublishOptions::default().keep.as_secs())]
    keep: u64,
}

pub fn publish(PublishArguments { store, url, force, keep }: PublishArguments, common: &Common) -> Result<()> {
    let options = PublishOptions { force, keep: Duration::from_secs(keep) };
    let done = Index::open(store)?.publish(&url, &options, Interruptible::install())?;
    let (rows, url, sent) = (HumanCount(done.rows as u64), without_secrets(&url), HumanBytes(done.sent_bytes));
    let (files, removed) = (done.sent_files, done.removed_files);
    note(format_args!("{url}: {rows} rows; sent {sent} in {files} files, and removed {removed}"));
    summary(&done, common)
}
