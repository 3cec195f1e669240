//! `lshdb serve`: an index over HTTP.
//!
//! A few threads serve the sockets, and never touch the index: `connections` accepts, `routes` and `exchange` take a request in
//! and its answer out, and `clients` holds each to the `limits`. `workers` do the reading, and one `committer` the writing.

mod access;
mod answers;
mod clients;
mod committer;
mod connections;
mod exchange;
mod failure;
mod follow;
mod json;
mod limits;
mod metrics;
mod numbers;
mod payloads;
mod routes;
mod searches;
mod service;
mod socket;
mod streams;
mod workers;
mod writes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lshdb::{Error, Io, OpenOptions, Result};
use tokio::sync::watch;

use self::access::Access;
use self::committer::Committer;
use self::exchange::Server;
use self::follow::Origin;
use self::limits::{Limits, positive};
use self::service::Service;
use self::workers::Workers;
use crate::cli::output::note;
use crate::cli::waiting::Waiting;
use crate::cli::{Common, key_value, one_of, to_meta};

/// For probes, metrics, a compaction and the ends of streams.
const THREADS_ASIDE: usize = 8;

/// The searches that a lazy service has under way at once, at least.
const DISTANT_SEARCHES: usize = 16;

#[derive(clap::Args)]
#[command(mut_arg("wait", |wait| wait.requires("write")))]
pub struct Arguments {
    /// The file or store
    index: PathBuf,
    /// Where to listen. Any address but loopback needs a token
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7420")]
    listen: SocketAddr,
    /// A file with the bearer token that requests must carry [default: the variable LSHDB_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Be the store's writer, and take appends, updates and deletes. It needs a token
    #[arg(long, conflicts_with = "io")]
    write: bool,
    #[command(flatten)]
    waiting: Waiting,
    /// How often to look for a replaced file or a new commit
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 500, value_parser = positive())]
    poll: usize,
    /// Refuse an index without this metadata, at the start and later; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    expect: Vec<(String, String)>,
    /// Map the file, or copy and check every read
    #[arg(long, default_value_t = Io::Mmap, value_parser = one_of(Io::ALL, Io::name))]
    io: Io,
    /// For a URL: answer at once, and fetch only what searches read
    #[arg(long)]
    lazy: bool,
    /// The disk that lazily fetched pages may take, such as 50G [default: 10G]
    #[arg(long, value_name = "SIZE", value_parser = crate::cli::common::size, requires = "lazy")]
    cache: Option<usize>,
    /// Read the whole index into the page cache first; with --lazy, fetch the rest in the background
    #[arg(long)]
    warm: bool,
    #[command(flatten)]
    limits: Limits,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let Arguments { listen, write, mut limits, .. } = arguments;
    let failed = |source| Error::Io { action: "listen on", path: listen.to_string().into(), source };
    let access = Access::new(listen, arguments.token_file.as_deref(), write)?;
    let options = OpenOptions { io: arguments.io, expect: to_meta(&arguments.expect)?, ..OpenOptions::default() };
    let (lazy, cache, warm) = (arguments.lazy, arguments.cache.map(|bytes| bytes as u64), arguments.warm);
    let options = OpenOptions { lazy, cache, warm, ..options };
    let threads = match common.threads {
        0 => std::thread::available_parallelism().map_or(1, usize::from),
        threads => threads.min(lshdb::limits::MAX_THREADS),
    };
    // A search of a distant index mostly waits.
    let threads = if lazy { threads.max(DISTANT_SEARCHES) } else { threads };
    limits.fit_open_files();
    let service = Arc::new(Service::new(access, limits, write));
    let workers = Workers::start(service.clone(), threads).map_err(failed)?;
    let committer = Committer::start(service.clone()).map_err(failed)?;
    let server = Arc::new(Server { service: service.clone(), workers, committer, compacting: Arc::default() });

    let stop = watch::Sender::new(false);
    let on_signal = stop.clone();
    // A second signal does not wait.
    let handler = move || {
        if on_signal.send_replace(true) {
            std::process::exit(1);
        }
    };
    crate::cli::signals::on_termination(handler).map_err(|error| failed(std::io::Error::other(error)))?;
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(threads.div_ceil(4)).max_blocking_threads(THREADS_ASIDE).enable_all().build();
    let runtime = runtime.map_err(failed)?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind(listen)).map_err(failed)?;
    note(format_args!("listening on http://{}", listener.local_addr().map_err(failed)?));

    let server = runtime.spawn(connections::serve(listener, server, stop.subscribe()));
    let (poll, writing) =
        (Duration::from_millis(arguments.poll as u64), write.then(|| (arguments.waiting, common.clone())));
    let failure = follow::start(service.clone(), Origin { path: arguments.index, options, poll, writing }, stop);
    let served = runtime.block_on(server).map_err(|error| failed(error.into()));
    // Whatever still runs has no client left. Its end frees any store, which then closes without waiting for a merge.
    runtime.shutdown_timeout(Duration::from_secs(1));
    service.serve(None);
    failure.try_recv().map_or(served, Err)
}
